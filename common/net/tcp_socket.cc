#include "common/net/tcp_socket.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>

#include "common/base/posix.h"

namespace muster {
namespace {

// The family and the port are at the same place in both.
union IpAddress {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;

  bool is_v4() const { return any.sa_family == AF_INET; }
};

bool IsLoopback(const IpAddress& address) {
  return address.is_v4() ? ntohl(address.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
                         : IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr);
}

absl::StatusOr<std::vector<IpAddress>> ResolveHost(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &first); error != 0)
    return absl::FailedPreconditionError(gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(first, freeaddrinfo);
  std::vector<IpAddress> addresses;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    // /etc/hosts may give an address twice.
    const auto is_same = [each](const IpAddress& known) {
      return std::memcmp(&known.any, each->ai_addr, each->ai_addrlen) == 0;
    };
    if (std::ranges::none_of(addresses, is_same))
      std::memcpy(&addresses.emplace_back(), each->ai_addr, each->ai_addrlen);
  }
  return addresses;
}

// Settles a port of 0. Returns an errno value, or 0.
int AddListener(IpAddress address, Listeners& listeners) {
  Fd listener(socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!listener) return errno;
  const int yes = 1;
  const int no = 0;
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  if (!address.is_v4()) setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
  address.v4.sin_port = htons(listeners.port);
  socklen_t length = address.is_v4() ? sizeof address.v4 : sizeof address.v6;
  // The kernel cuts the backlog to net.core.somaxconn.
  if (bind(listener.get(), &address.any, length) != 0 || listen(listener.get(), INT32_MAX) != 0 ||
      getsockname(listener.get(), &address.any, &length) != 0)
    return errno;
  listeners.port = ntohs(address.v4.sin_port);
  listeners.sockets.push_back(std::move(listener));
  return 0;
}

}  // namespace

absl::StatusOr<Listeners> ListenTcp(const rpc::Address& address) {
  const absl::StatusOr<std::vector<IpAddress>> found =
      address.is_wildcard() ? std::vector<IpAddress>{{.v6 = {.sin6_family = AF_INET6}},
                                                     {.v4 = {.sin_family = AF_INET}}}
                            : ResolveHost(address.host);
  if (!found.ok()) return found.status();
  Listeners listeners{.port = address.port};
  int error = 0;
  for (const IpAddress& each : *found) {
    error = AddListener(each, listeners);
    if (error == EADDRINUSE) return absl::FailedPreconditionError(ErrorText(error));
    if (error == 0 && address.is_wildcard()) break;  // The IPv6 socket takes IPv4 too.
  }
  if (listeners.sockets.empty()) return absl::FailedPreconditionError(ErrorText(error));
  return listeners;
}

bool LeadsToLoopback(const std::string& host) {
  const absl::StatusOr<std::vector<IpAddress>> found = ResolveHost(host);
  return found.ok() && std::ranges::any_of(*found, IsLoopback);
}

bool IsNetworkName(const std::string& host) {
  in_addr number{};
  return host.find(':') == std::string::npos && inet_aton(host.c_str(), &number) == 0 &&
         host.find("localhost") == std::string::npos && host.find("loopback") == std::string::npos;
}

bool IsHiddenByLoopback(const std::string& host) {
  if (!IsNetworkName(host)) return false;
  const absl::StatusOr<std::vector<IpAddress>> found = ResolveHost(host);
  return found.ok() && std::ranges::all_of(*found, IsLoopback);
}

}  // namespace muster
