#include "pod/environment.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <sstream>

#include "common/base/posix.h"

namespace muster::pod {
namespace {

// The operator gives it to the container.
constexpr const char* kMark = "K_MPI_JOB_ROLE";

void SetMissing(const std::string& variables, char separator) {
  std::istringstream items(variables);
  for (std::string item; std::getline(items, item, separator);) {
    if (const size_t sign = item.find('='); sign != std::string::npos)
      setenv(item.substr(0, sign).c_str(), item.substr(sign + 1).c_str(), /*replace=*/0);
  }
}

std::string ReadOfProcess(pid_t pid, const char* file) {
  return ReadFile("/proc/" + std::to_string(pid) + "/" + file).value_or("");
}

// 0 if there is none.
pid_t ParentOf(pid_t pid) {
  constexpr std::string_view kKey = "\nPPid:";
  const std::string status = ReadOfProcess(pid, "status");
  const size_t found = status.find(kKey);
  return found == std::string::npos ? 0 : std::atoi(&status[found + kKey.size()]);
}

// A static program cannot use getpwuid, which loads the image's own libraries.
std::string HomeOf(uid_t user) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen("/etc/passwd", "re"), std::fclose);
  for (const passwd* entry = nullptr; file && (entry = fgetpwent(file.get())) != nullptr;) {
    if (entry->pw_uid == user) return entry->pw_dir;
  }
  return "/";
}

}  // namespace

void RestoreToolsVariables(const Tools& tools) {
  SetMissing(ReadFile(tools.variables()).value_or(""), '\n');
}

void RestoreContainersVariables() {
  for (pid_t pid = getppid(); pid > 0 && GetEnv(kMark).empty(); pid = ParentOf(pid)) {
    const std::string variables = ReadOfProcess(pid, "environ");
    if (variables.find(std::string(kMark) + "=") != std::string::npos) SetMissing(variables, '\0');
  }
  if (GetEnv("HOME").empty()) setenv("HOME", HomeOf(geteuid()).c_str(), /*replace=*/1);
}

}  // namespace muster::pod
