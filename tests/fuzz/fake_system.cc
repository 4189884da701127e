#include "tests/fuzz/fake_system.h"

#include <cerrno>

#include "cli/dialects/mpi_installations.h"
#include "common/base/posix.h"
#include "common/program/settings.h"

namespace muster {

std::map<std::string, std::string>& fuzz::FakeFiles() {
  static auto* const files = new std::map<std::string, std::string>;
  return *files;
}

std::optional<std::string> ReadFile(const std::string& path, size_t /*max_bytes*/) {
  const auto file = fuzz::FakeFiles().find(path);
  if (file != fuzz::FakeFiles().end()) return file->second;
  errno = ENOENT;
  return std::nullopt;
}

std::string ErrorText(int error) { return "error " + std::to_string(error); }

std::string_view GetEnv(const char* /*name*/) { return {}; }

std::string DefaultNodeName() { return "here"; }

// The first letter of a program's name chooses its MPI.
cli::ProgramMpi cli::FindMpiOf(std::span<const std::string> argv) {
  return {static_cast<MpiFamily>(static_cast<unsigned char>(argv[0][0]) % 5)};
}

cli::MpiFamily cli::FamilyOfHiddenLauncher(const std::string& /*name*/) { return {}; }

std::vector<std::string> cli::OpenMpiParameterFiles(const std::string& /*program*/) { return {}; }

}  // namespace muster
