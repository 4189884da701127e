// The addresses of this host, as text.
#pragma once

#include <absl/time/time.h>

#include <string>
#include <vector>

#include "common/rpc/address.h"

namespace muster {

// IPv4 before IPv6, and loopback last. Never none.
std::vector<std::string> OwnAddresses();

// The one from which packets to HOST:PORT would leave; empty if there is no route. Nothing is sent.
std::string OwnAddressToward(const std::string& peer);

// The first of these numeric hosts at which something listens on the port. One that is silent holds
// up those behind it only for a moment.
absl::StatusOr<rpc::Address> FirstThatAnswers(const std::vector<std::string>& hosts, uint16_t port,
                                              absl::Duration patience);

// Whether its host says that nothing listens there.
bool IsClosed(const rpc::Address& address);

}  // namespace muster
