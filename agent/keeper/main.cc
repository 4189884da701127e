// muster-keeper [--inherited] [--listen SOCKET --grace-ms N] [--stay] [--clear-shm]
//               [--agent-user UID] [--probed-listener FD]...
// muster-keeper --install DIR | --sweep | --version
//
// An agent starts it, passes its connection as descriptor 3 and says --inherited. Or it is a
// container's command and says --stay, after an init container has had it copy itself there.

#include <fcntl.h>
#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "agent/keeper/keeper.h"
#include "agent/keeper/protocol.h"
#include "common/base/mpi_libraries.h"
#include "common/base/posix.h"
#include "common/base/unix_socket.h"

namespace muster::keeper {
namespace {

constexpr const char* kKeeperFile = "muster-keeper";
constexpr const char* kShimFile = "libpmix.so.2";
constexpr const char* kGatewayFile = "muster-gateway";
constexpr const char* kSamplerFile = "muster-sampler";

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

// The default seccomp profile of containerd before 1.7 forbids this call.
void AllowForSeccomp() {
  if (process_vm_readv(getpid(), nullptr, 0, nullptr, 0, 0) == 0) return;
  for (const mpi::Library* library : mpi::kLibraries) {
    const mpi::Variable& variable = library->without_cross_memory_attach;
    setenv(variable.name, variable.text, /*replace=*/0);
  }
}

int Install(const std::string& directory) {
  for (const char* name : {kKeeperFile, kShimFile, kGatewayFile, kSamplerFile}) {
    const std::string copy = directory + "/" + name;
    const std::optional<std::string> bytes = ReadFile(BesideThisProgram(name));
    if (!bytes) return Fail("cannot read " + BesideThisProgram(name) + ": " + ErrorText(errno));
    unlink(copy.c_str());
    if (!WriteNewFile(copy, *bytes, 0755))
      return Fail("cannot write " + copy + ": " + ErrorText(errno));
  }
  return 0;
}

// For an agent whose keeper has been killed. The same hand may be about to kill the shepherds.
int Sweep() {
  usleep(200'000);
  JobFiles::SweepAbandoned();
  return 0;
}

// There is nothing to do for an empty path.
bool Listen(const std::string& path, Keeper::Options& options) {
  if (path.empty()) return true;
  options.heirloom = path + ".instance";
  // The keeper checks the user of each connection.
  options.listener = ListenUnix(path, options.agents_user ? 0666 : 0600);
  return static_cast<bool>(options.listener);
}

int ReadFlags(std::span<char*> arguments, Keeper::Options& options, std::string& socket) {
  for (size_t i = 1; i < arguments.size(); ++i) {
    const std::string_view flag = arguments[i];
    const bool has_value = i + 1 < arguments.size();
    if (flag == "--inherited") {
      fcntl(kInheritedAgentFd, F_SETFD, FD_CLOEXEC);
      options.agent.Reset(kInheritedAgentFd);
    } else if (flag == "--listen" && has_value) {
      socket = arguments[++i];
    } else if (flag == "--agent-user" && has_value) {
      options.agents_user = std::strtoul(arguments[++i], nullptr, 10);
    } else if (flag == "--probed-listener" && has_value) {
      options.probed.emplace_back(std::atoi(arguments[++i]));
      fcntl(options.probed.back().get(), F_SETFD, FD_CLOEXEC);
    } else if (flag == "--stay") {
      options.stays = true;
    } else if (flag == "--clear-shm") {
      options.site.clears_shared_memory = true;
    } else if (flag == "--grace-ms" && has_value) {
      options.grace = std::chrono::milliseconds(std::strtoul(arguments[++i], nullptr, 10));
    } else {
      return Fail("unknown option " + std::string(flag));
    }
  }
  return 0;
}

int Main(std::span<char*> arguments) {
  if (arguments.size() == 2 && std::string_view(arguments[1]) == "--sweep") return Sweep();
  if (arguments.size() == 3 && std::string_view(arguments[1]) == "--install")
    return Install(arguments[2]);
  if (arguments.size() == 2 && std::string_view(arguments[1]) == "--version")
    return std::puts("muster-keeper " MUSTER_VERSION) == EOF ? 1 : 0;
  Keeper::Options options{.site = {BesideThisProgram(kShimFile), BesideThisProgram(kGatewayFile),
                                   BesideThisProgram(kSamplerFile), RaiseDescriptorLimit()}};
  std::string socket;
  if (const int status = ReadFlags(arguments, options, socket); status != 0) return status;
  if (!Listen(socket, options)) return Fail("cannot listen on " + socket + ": " + ErrorText(errno));
  if (!options.agent && !options.listener) return Fail("this program is started by muster");

  if (options.stays) AllowForSeccomp();
  KeepFreedMemory();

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
