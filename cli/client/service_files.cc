#include "cli/client/service_files.h"

#include <array>
#include <filesystem>

#include "cli/remote/allocation.h"
#include "common/base/posix.h"
#include "common/file_lock.h"
#include "common/program/settings.h"
#include "common/text.h"

namespace muster::cli {

std::optional<ServiceFiles> ServiceFiles::Locate() {
  constexpr std::array<std::pair<const char*, std::string_view>, 3> kPlaces = {
      {{"MUSTER_HOME", "/"}, {"XDG_STATE_HOME", "/muster/"}, {"HOME", "/.local/state/muster/"}}};
  const std::string allocation = AllocationName();
  for (const auto& [variable, below] : kPlaces) {
    std::error_code error;
    const std::string root = std::filesystem::absolute(GetEnv(variable), error);
    // A home directory may be shared between hosts, and a service is not.
    if (!error)
      return ServiceFiles{
          Cat(root, below, DefaultNodeName(), allocation.empty() ? "" : ".", allocation)};
  }
  return std::nullopt;
}

std::optional<pid_t> ServiceFiles::RunningProcess() const {
  return LockHolder(directory, kLockName);
}

}  // namespace muster::cli
