#include "agent/gateway/proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <memory>
#include <thread>

#include "common/base/posix.h"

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

}  // namespace

void ServeStandbyPort(const keeper::StandbyPort& standby, uint16_t server_port) {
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

}  // namespace muster::gateway
