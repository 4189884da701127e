// The addresses of this host, as text.
#pragma once

#include <string>
#include <vector>

namespace muster::cli {

// IPv4 before IPv6, and loopback last. Never none.
std::vector<std::string> OwnAddresses();

// The one from which packets to HOST:PORT would leave; empty if there is no route. Nothing is sent.
std::string OwnAddressToward(const std::string& peer);

}  // namespace muster::cli
