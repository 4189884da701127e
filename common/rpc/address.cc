#include "common/rpc/address.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "common/text.h"

namespace muster::rpc {

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  const auto wrong = [&](std::string_view why) {
    return absl::InvalidArgumentError(
        Cat("'", text, "' is not an address: ", why, "; write unix:PATH or HOST:PORT"));
  };
  constexpr std::string_view kUnix = "unix:";
  if (text.starts_with(kUnix)) {
    std::error_code error;
    const auto path = std::filesystem::absolute(text.substr(kUnix.size()), error);
    if (error) return wrong("it has no path");
    return Address{.path = path.lexically_normal()};
  }
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return wrong("it has no port");
  Address address;
  const char* end = text.data() + text.size();
  const std::from_chars_result port = std::from_chars(text.data() + colon + 1, end, address.port);
  if (port.ec != std::errc() || port.ptr != end) return wrong("its port is not from 0 to 65535");

  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const bool plausible = std::ranges::all_of(host, [&](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_' || (bracketed && c == ':');
  });
  if (host.empty() || !plausible) return wrong("it has no valid host");
  address.host = host;
  return address;
}

std::string Address::ToString() const {
  if (is_unix()) return Cat("unix:", path);
  return host.find(':') == std::string::npos ? Cat(host, ":", port) : Cat("[", host, "]:", port);
}

std::string ReplaceWildcardHost(const std::string& address, const std::string& host) {
  absl::StatusOr<Address> parsed = Address::Parse(address);
  if (!parsed.ok() || !parsed->is_wildcard()) return address;
  parsed->host = host.empty() ? "localhost" : host;
  return parsed->ToString();
}

}  // namespace muster::rpc
