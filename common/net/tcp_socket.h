// Listening on TCP, and what a host's name means on this host. All of it may wait for DNS.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/base/fd.h"
#include "common/rpc/address.h"

namespace muster {

struct Listeners {
  std::vector<Fd> sockets;  // Non-blocking.
  uint16_t port = 0;
};

// On each address of the host that this machine has, or with a wildcard on all, IPv4 and IPv6. A
// failure's message is its cause alone.
absl::StatusOr<Listeners> ListenTcp(const rpc::Address& address);

// Whether a connection to that host may go over loopback.
bool LeadsToLoopback(const std::string& host);

// Whether it is a name that other machines may know too: no number, and no "localhost".
bool IsNetworkName(const std::string& host);

// Debian's /etc/hosts gives a machine's own name the address 127.0.1.1. Other machines know it by
// an address that cannot be learnt here, so a server for that name has to listen on all.
bool IsHiddenByLoopback(const std::string& host);

}  // namespace muster
