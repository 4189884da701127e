// Reading the pmix_info_t arrays that steer a call.
#pragma once

#include <pmix_common.h>

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

namespace muster::shim {

// Whatever its width.
std::optional<int64_t> NumberIn(const pmix_value_t& value);

// A value of no type is true: the key alone says so.
pmix_boolean_t TruthOf(const pmix_value_t& value);

class Directives {
 public:
  Directives(const pmix_info_t* info, size_t count) : info_(info, info == nullptr ? 0 : count) {}

  std::span<const pmix_info_t> all() const { return info_; }

  // Null if it is not there.
  const pmix_value_t* Find(std::string_view key) const;

  bool Flag(std::string_view key) const;
  std::optional<int64_t> Number(std::string_view key) const;
  std::optional<std::string_view> String(std::string_view key) const;

  // PMIX_TIMEOUT; 0 for none.
  uint32_t TimeoutMs() const;

  // Whether one is marked as required that is not among `known`. The call must then be refused.
  bool RequireOtherThan(std::initializer_list<std::string_view> known) const;

 private:
  std::span<const pmix_info_t> info_;
};

}  // namespace muster::shim
