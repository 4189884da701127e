// The address of a daemon: unix:PATH or HOST:PORT, with an IPv6 host in brackets.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

namespace muster::rpc {

struct Address {
  // INVALID_ARGUMENT says what is wrong with it. A relative path is made absolute.
  static absl::StatusOr<Address> Parse(std::string_view text);

  bool is_unix() const { return !path.empty(); }
  bool is_wildcard() const { return host == "0.0.0.0" || host == "::"; }
  std::string ToString() const;

  std::string path;
  std::string host;  // Without brackets.
  uint16_t port = 0;
};

// "0.0.0.0:7" and "[::]:7" are no use to a peer, and become `host`:7. Others stay as they are.
std::string ReplaceWildcardHost(const std::string& address, const std::string& host);

}  // namespace muster::rpc
