#include "agent/keeper/standby_port.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdio>
#include <sstream>

#include "agent/keeper/gateway_brief.h"
#include "common/base/posix.h"

namespace muster::keeper {

std::optional<StandbyPort> StandbyPort::Open() {
  Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0)
    return std::nullopt;
  return StandbyPort(std::move(listener));
}

StandbyPort::StandbyPort(Fd listener) : listener_(std::move(listener)) {
  sockaddr_in address{};
  socklen_t length = sizeof address;
  getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &length);
  port_ = ntohs(address.sin_port);
}

std::vector<EnvironmentEdit> StandbyPort::Variables(const std::string& nspace,
                                                    const std::string& directory) const {
  const std::string uri = GatewayNamespace(nspace) + ".0;tcp4://127.0.0.1:" + std::to_string(port_);
  return {{.name = "PMIX_SERVER_URI2", .value = uri},
          {.name = "PMIX_SERVER_URI21", .value = uri},
          {.name = "PMIX_SERVER_URI3", .value = uri},
          // The oldest that all clients accept. The real one is not known yet.
          {.name = "PMIX_VERSION", .value = "3.2.0"},
          {.name = "PMIX_BFROP_BUFFER_TYPE", .value = "PMIX_BFROP_BUFFER_NON_DESC"},
          {.name = "PMIX_GDS_MODULE", .value = "hash"},
          {.name = "PMIX_SECURITY_MODE", .value = "native"},
          {.name = "PMIX_SERVER_TMPDIR", .value = directory},
          {.name = "PMIX_SYSTEM_TMPDIR", .value = directory}};
}

// OpenPMIx believes whatever user a caller over TCP claims to be. The kernel knows.
std::vector<uint16_t> StandbyPort::OwnersPorts() const {
  constexpr unsigned kEstablished = 1;
  std::vector<uint16_t> ports;
  std::istringstream table(ReadFile("/proc/self/net/tcp").value_or(""));
  for (std::string line; std::getline(table, line);) {
    unsigned from = 0;
    unsigned to = 0;
    unsigned state = 0;
    uid_t user = 0;
    // NOLINTNEXTLINE(cert-err34-c): the kernel has written it.
    if (std::sscanf(line.c_str(), "%*s 0100007F:%x 0100007F:%x %x %*s %*s %*s %u", &from, &to,
                    &state, &user) == 4 &&
        to == port_ && state == kEstablished && user == geteuid())
      ports.push_back(from);
  }
  return ports;
}

Fd StandbyPort::Accept() const {
  sockaddr_in caller{};
  socklen_t length = sizeof caller;
  Fd connection(
      accept4(listener_.get(), reinterpret_cast<sockaddr*>(&caller), &length, SOCK_CLOEXEC));
  if (caller.sin_addr.s_addr != htonl(INADDR_LOOPBACK) ||
      std::ranges::count(OwnersPorts(), ntohs(caller.sin_port)) == 0)
    connection.Reset();
  return connection;
}

}  // namespace muster::keeper
