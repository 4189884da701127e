// muster-gateway. A shepherd starts it, as agent/keeper/gateway_brief.h says, and kills it.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <csignal>
#include <memory>
#include <thread>

#include "agent/gateway/gateway.h"
#include "agent/gateway/open_pmix.h"
#include "agent/keeper/exec.h"
#include "agent/keeper/standby_port.h"
#include "common/base/codec.h"
#include "common/base/local_protocol.h"
#include "common/base/posix.h"
#include "common/base/thread_stacks.h"

namespace muster::gateway {
namespace {

void PassBytes(const std::shared_ptr<Fd>& from, const std::shared_ptr<Fd>& to) {
  const int yes = 1;
  setsockopt(to->get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  std::array<char, 16 << 10> block{};
  ssize_t count = 0;
  while ((count = read(from->get(), block.data(), block.size())) > 0 &&
         WriteAll(to->get(), {block.data(), static_cast<size_t>(count)})) {
  }
  shutdown(to->get(), SHUT_WR);
}

// Passes the callers of the standby port on to OpenPMIx, which insists on a port of its own.
[[noreturn]] void ServeStandbyPort(const keeper::StandbyPort& standby, uint16_t server_port) {
  const sockaddr_in server{
      .sin_family = AF_INET, .sin_port = htons(server_port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  while (true) {
    pollfd calling{.fd = standby.listener().get(), .events = POLLIN};
    poll(&calling, 1, -1);
    const auto rank = std::make_shared<Fd>(standby.Accept());
    const auto library = std::make_shared<Fd>(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!*rank ||
        connect(library->get(), reinterpret_cast<const sockaddr*>(&server), sizeof server) != 0)
      continue;
    std::thread(PassBytes, rank, library).detach();
    std::thread(PassBytes, library, rank).detach();
  }
}

[[noreturn]] void Main() {
  std::signal(SIGPIPE, SIG_IGN);
  KeepThreadsSmall();
  RaiseDescriptorLimit();
  const std::string path = std::string(GetEnv(local::kJobDirectoryVariable))
                               .append("/")
                               .append(keeper::kGatewayBriefFile);
  const auto brief = Decode<keeper::GatewayBrief>(ReadFile(path).value_or(""));
  std::optional<segment::Reader> segment = segment::Reader::Map(keeper::kPmiFd);
  if (!brief || !segment) Die("this program is started by muster");
  close(keeper::kPmiFd);

  // The library may print too, and that must not be taken for the answer.
  Fd answer = Duplicate(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  uint16_t port = 0;
  for (const std::string& variable : Serve(*brief, *segment)) {
    WriteAll(answer.get(), {variable.c_str(), variable.size() + 1});
    if (variable.starts_with("PMIX_SERVER_URI3="))
      port = std::atoi(&variable[variable.rfind(':') + 1]);
  }
  answer.Reset();
  if (struct stat input{}; fstat(STDIN_FILENO, &input) == 0 && S_ISSOCK(input.st_mode))
    ServeStandbyPort(keeper::StandbyPort(Duplicate(STDIN_FILENO)), port);
  while (true) pause();
}

}  // namespace
}  // namespace muster::gateway

int main() { muster::gateway::Main(); }
