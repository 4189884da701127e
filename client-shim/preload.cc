// Keeps the shim out of the way of the programs that it is preloaded into without being wanted.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <string>
#include <vector>

#include "common/base/local_protocol.h"
#include "common/base/mpi_libraries.h"
#include "common/base/posix.h"

// AddressSanitizer stops a program into which any library is preloaded. Ranks are also told so in
// ASAN_OPTIONS, but a wrapper may replace that.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the name is its own.
extern "C" const char* __asan_default_options() { return "verify_asan_link_order=0"; }

namespace muster::shim {
namespace {

bool IsOpenMpiLauncher() {
  std::array<char, PATH_MAX> path{};
  const std::string_view own(
      path.data(), std::max<ssize_t>(readlink("/proc/self/exe", path.data(), path.size()), 0));
  const std::string_view name = own.substr(own.rfind('/') + 1);
  return std::ranges::count(mpi::kOpenMpi.launchers, name) > 0;
}

std::string WithoutShim(std::string_view preloaded) {
  std::string rest;
  while (!preloaded.empty()) {
    const std::string_view library = preloaded.substr(0, preloaded.find_first_of(": "));
    if (!library.ends_with("libpmix.so.2")) rest.append(rest.empty() ? "" : ":").append(library);
    preloaded.remove_prefix(std::min(library.size() + 1, preloaded.size()));
  }
  return rest;
}

// For a container that a script starts, which Muster cannot see in the command.
[[gnu::constructor]] void StayOutOfContainer() {
  if (mpi::IsContainerRuntime(program_invocation_short_name))
    setenv("LD_PRELOAD", WithoutShim(GetEnv("LD_PRELOAD")).c_str(), 1);
}

// A real mpirun within a rank needs the real libpmix, and must not take itself for a rank. It is
// started again as if Muster were not there.
[[gnu::constructor]] void StepAsideForLauncher(int /*argc*/, char** argv) {
  const std::string_view name = program_invocation_short_name;
  const bool may_be =
      name.starts_with("mpi") || name.find("run") != std::string_view::npos || name == "prte";
  if (!may_be || GetEnv(local::kAgentVariable).empty() || !IsOpenMpiLauncher()) return;
  constexpr auto kOfRank =
      std::to_array<std::string_view>({local::kAgentVariable, local::kSecretVariable,
                                       mpi::kSparedVariable, "LD_PRELOAD=", "PMI_", "PMIX_"});
  std::vector<std::string> kept = {"LD_PRELOAD=" + WithoutShim(GetEnv("LD_PRELOAD"))};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const auto begins = [&](std::string_view prefix) { return variable.starts_with(prefix); };
    const bool is_ours = std::ranges::any_of(kOfRank, begins) ||
                         mpi::IsSpared(GetEnv(mpi::kSparedVariable), variable) ||
                         mpi::IsSetFor(mpi::kOpenMpi, variable.substr(0, variable.find('=')));
    if (begins("PMIX_MCA_") || !is_ours) kept.emplace_back(variable);
  }
  execve("/proc/self/exe", argv, NullTerminated(kept).data());
}

}  // namespace
}  // namespace muster::shim
