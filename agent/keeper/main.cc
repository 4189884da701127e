// muster-keeper [--inherited] [--listen SOCKET --grace-ms N]
//
// Started by an agent, which passes its connection as descriptor 3 and says --inherited.

#include <fcntl.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "agent/keeper/keeper.h"
#include "agent/keeper/protocol.h"
#include "common/base/posix.h"
#include "common/base/unix_socket.h"

namespace muster::keeper {
namespace {

std::string BesideThisProgram(const char* name) {
  std::array<char, PATH_MAX> buffer{};
  const ssize_t length = readlink("/proc/self/exe", buffer.data(), buffer.size());
  const std::string self(buffer.data(), std::max<ssize_t>(length, 0));
  return self.substr(0, self.rfind('/') + 1) + name;
}

int Fail(const std::string& reason) {
  std::fprintf(stderr, "muster-keeper: %s\n", reason.c_str());
  return 1;
}

int Main(std::span<char*> arguments) {
  Keeper::Options options{.site = {BesideThisProgram("libpmix.so.2"),
                                   BesideThisProgram("muster-gateway"), RaiseDescriptorLimit()}};
  for (size_t i = 1; i < arguments.size(); ++i) {
    const std::string_view flag = arguments[i];
    const bool has_value = i + 1 < arguments.size();
    if (flag == "--inherited") {
      fcntl(kInheritedAgentFd, F_SETFD, FD_CLOEXEC);
      options.agent.Reset(kInheritedAgentFd);
    } else if (flag == "--listen" && has_value) {
      const std::string path = arguments[++i];
      options.heirloom = path + ".instance";
      options.listener = ListenUnix(path, 0600);
      if (!options.listener) return Fail("cannot listen on " + path + ": " + ErrorText(errno));
    } else if (flag == "--grace-ms" && has_value) {
      options.grace = std::chrono::milliseconds(std::strtoul(arguments[++i], nullptr, 10));
    } else {
      return Fail("unknown option " + std::string(flag));
    }
  }
  if (!options.agent && !options.listener) return Fail("this program is started by muster");

  // Blocked and not ignored, because ranks would inherit the latter.
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGPIPE, SIGXFSZ, SIGINT, SIGHUP}) sigaddset(&blocked, signal);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);

  Keeper(std::move(options)).Run();
  return 0;
}

}  // namespace
}  // namespace muster::keeper

int main(int argc, char** argv) { return muster::keeper::Main(std::span(argv, argc)); }
