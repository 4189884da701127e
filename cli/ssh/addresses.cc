#include "cli/ssh/addresses.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <array>
#include <memory>

#include "common/base/fd.h"
#include "common/rpc/address.h"

namespace muster::cli {
namespace {

std::string NumericHost(const sockaddr* address) {
  std::array<char, NI_MAXHOST> host{};
  const socklen_t length =
      address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  getnameinfo(address, length, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

}  // namespace

std::vector<std::string> OwnAddresses() {
  std::vector<std::string> addresses;
  ifaddrs* first = nullptr;
  getifaddrs(&first);
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
      if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != family ||
          (each->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) != IFF_RUNNING)
        continue;
      // One with a zone means nothing on another host.
      if (std::string host = NumericHost(each->ifa_addr); host.find('%') == std::string::npos)
        addresses.push_back(std::move(host));
    }
  }
  addresses.emplace_back("127.0.0.1");
  return addresses;
}

std::string OwnAddressToward(const std::string& peer) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(rpc::Address::Parse(peer).value_or(rpc::Address()).host.c_str(), "9", &hints,
                  &found) != 0)
    return "";
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(found, freeaddrinfo);
  const Fd probe(socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_storage own{};
  socklen_t length = sizeof own;
  auto* address = reinterpret_cast<sockaddr*>(&own);
  if (connect(probe.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      getsockname(probe.get(), address, &length) != 0)
    return "";
  return NumericHost(address);
}

}  // namespace muster::cli
