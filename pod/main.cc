// muster-pod --install DIR [NAME=VALUE...]
//
// Muster's part of the user's container in an MPIJob's pod. Once installed, it goes by its name:
//
//   launch [--worker] COMMAND...    the launcher's command, with these names first in PATH
//   sshd [OPTION...]                the keeper
//   mpirun, mpiexec, ssh            the commands of cli/pod
//   muster                          the command line

#include <cstdio>
#include <cstdlib>

#include "common/base/posix.h"
#include "pod/environment.h"
#include "pod/images_launcher.h"
#include "pod/install.h"
#include "pod/sshd.h"
#include "pod/tools.h"

namespace muster::pod {
namespace {

using Words = std::vector<std::string>;

int Launch(const Tools& tools, Words command) {
  const bool is_worker = !command.empty() && command.front() == "--worker";
  if (is_worker) command.erase(command.begin());
  if (command.empty()) return Fail("usage: launch [--worker] COMMAND...", 2);
  const std::string path(GetEnv("PATH").empty() ? "/usr/local/bin:/usr/bin:/bin" : GetEnv("PATH"));
  if (is_worker && StartKeeperInBackground(tools) != 0) return 1;
  setenv("PATH", (tools.bin() + ":" + path).c_str(), /*replace=*/1);
  return Become(command);
}

// With its own loader and libraries, since the image's may be older, or not glibc's at all.
int RunCommandLine(const Tools& tools, const Words& arguments) {
  RestoreToolsVariables(tools);
  // What the image preloads is built for its own libc. cli/main.cc puts the variable back.
  if (const char* preloaded = std::getenv("LD_PRELOAD")) {
    setenv("MUSTER_POD_PRELOAD", preloaded, /*replace=*/1);
    unsetenv("LD_PRELOAD");
  }
  Words command = {tools.loader(), "--library-path",        tools.lib(),
                   "--argv0",      tools.bin() + "/muster", tools.command_line()};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return Become(command);
}

int Mpirun(const Tools& tools, const std::string& name, Words arguments) {
  const std::string other = LauncherInPlaceOfOurs(tools, name);
  if (other.empty()) {
    arguments.insert(arguments.begin(), {"in-pod", name});
    return RunCommandLine(tools, arguments);
  }
  std::fprintf(stderr, "muster: ranks need glibc 2.34, which this image lacks; running its %s\n",
               other.c_str());
  arguments.insert(arguments.begin(), other);
  return Become(arguments);
}

int Main(int argc, char** argv) {
  if (argc == 0) return 2;
  const std::string path = argv[0];
  const std::string name = path.substr(path.rfind('/') + 1);
  Words arguments(argv + 1, argv + argc);
  if (name == "muster-pod" && arguments.size() >= 2 && arguments[0] == "--install")
    return Install({arguments[1]}, std::span(arguments).subspan(2));

  const Tools tools = Tools::Find();
  if (name == "launch") return Launch(tools, arguments);
  if (name == "sshd") return Sshd(tools, argc, argv);
  if (name.starts_with("mpirun") || name.starts_with("mpiexec"))
    return Mpirun(tools, name, arguments);
  if (name == "ssh") {
    arguments.insert(arguments.begin(), {"in-pod", name});
  } else if (name != "muster") {
    return Fail("usage: muster-pod --install DIR [NAME=VALUE...]", 2);
  }
  return RunCommandLine(tools, arguments);
}

}  // namespace
}  // namespace muster::pod

int main(int argc, char** argv) { return muster::pod::Main(argc, argv); }
