#include "pod/images_launcher.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <sstream>

#include "common/base/posix.h"

namespace muster::pod {
namespace {

std::string FindAnother(const std::string& name) {
  std::istringstream directories((std::string(GetEnv("PATH"))));
  for (std::string path; std::getline(directories, path, ':');) {
    path.append("/").append(name);
    std::error_code ignored;
    if (access(path.c_str(), X_OK) == 0 &&
        !std::filesystem::equivalent(path, "/proc/self/exe", ignored))
      return path;
  }
  return "";
}

// Only the image's loader knows. Without a shell to try it on, it is taken to work.
bool LoadsShim(const Tools& tools) {
  const std::string preload = "LD_PRELOAD=" + tools.libexec() + "/libpmix.so.2";
  const pid_t pid = fork();
  if (pid == 0) {
    close(STDERR_FILENO);
    const std::array<const char*, 2> environment = {preload.c_str(), nullptr};
    execle("/bin/sh", "sh", "-c", ":", nullptr, environment.data());
    _exit(0);
  }
  int status = 0;
  return pid < 0 || waitpid(pid, &status, 0) < 0 || status == 0;
}

}  // namespace

std::string LauncherInPlaceOfOurs(const Tools& tools, const std::string& name) {
  const std::string other = FindAnother(name);
  return other.empty() || LoadsShim(tools) ? "" : other;
}

}  // namespace muster::pod
