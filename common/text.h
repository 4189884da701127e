// Building messages, and a user's bytes on their way through protobuf strings and onto terminals.
#pragma once

#include <absl/strings/str_cat.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace muster {

// absl::StrCat, but for std::string_view too: Debian's Abseil has a string_view of its own.
std::string Cat(const auto&... parts) {
  const auto adapt = []<class T>(const T& part)
      -> std::conditional_t<std::is_same_v<T, std::string_view>, absl::string_view, const T&> {
    if constexpr (std::is_same_v<T, std::string_view>) {
      return {part.data(), part.size()};
    } else {
      return part;
    }
  };
  return absl::StrCat(adapt(parts)...);
}

// Valid UTF-8 for any bytes, and back. protos/muster/v1/job.proto states the rule.
std::string ToText(std::string_view bytes);
std::string FromText(std::string_view text);

// One line without control characters or invalid UTF-8, which become C escapes. It takes bytes
// and the results of ToText alike.
std::string Printable(std::string_view text);

// "1 slot", "2 slots".
std::string Count(uint64_t number, std::string_view noun);

}  // namespace muster
