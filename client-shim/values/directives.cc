#include "client-shim/values/directives.h"

#include <strings.h>

#include <algorithm>

#include "client-shim/values/memory.h"

namespace muster::shim {

std::optional<int64_t> NumberIn(const pmix_value_t& value) {
  switch (value.type) {
    case PMIX_INT8: return value.data.int8;
    case PMIX_INT16: return value.data.int16;
    case PMIX_INT:
    case PMIX_INT32:
    case PMIX_PID:
    case PMIX_STATUS: return value.data.int32;
    case PMIX_INT64:
    case PMIX_UINT64:
    case PMIX_SIZE:
    case PMIX_TIME: return value.data.int64;
    case PMIX_BYTE:
    case PMIX_UINT8:
    case PMIX_PERSIST:
    case PMIX_SCOPE:
    case PMIX_DATA_RANGE: return value.data.uint8;
    case PMIX_UINT16: return value.data.uint16;
    case PMIX_UINT:
    case PMIX_UINT32:
    case PMIX_PROC_RANK: return value.data.uint32;
    default: return std::nullopt;
  }
}

pmix_boolean_t TruthOf(const pmix_value_t& value) {
  const auto truth = [](bool flag) { return flag ? PMIX_BOOL_TRUE : PMIX_BOOL_FALSE; };
  if (value.type == PMIX_UNDEF) return PMIX_BOOL_TRUE;
  if (value.type == PMIX_BOOL) return truth(value.data.flag);
  if (value.type != PMIX_STRING) return PMIX_NON_BOOL;
  std::string_view text = View(value.data.string);
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  if (text.empty()) return PMIX_BOOL_TRUE;
  if (text[0] >= '0' && text[0] <= '9') return truth(std::strtol(text.data(), nullptr, 10) != 0);
  const auto is = [&](const char* word) { return strcasecmp(text.data(), word) == 0; };
  if (is("true") || is("yes")) return PMIX_BOOL_TRUE;
  return is("false") || is("no") ? PMIX_BOOL_FALSE : PMIX_NON_BOOL;
}

const pmix_value_t* Directives::Find(std::string_view key) const {
  for (const pmix_info_t& info : info_) {
    if (KeyView(info.key) == key) return &info.value;
  }
  return nullptr;
}

bool Directives::Flag(std::string_view key) const {
  const pmix_value_t* value = Find(key);
  return value != nullptr && TruthOf(*value) == PMIX_BOOL_TRUE;
}

std::optional<int64_t> Directives::Number(std::string_view key) const {
  const pmix_value_t* value = Find(key);
  return value == nullptr ? std::nullopt : NumberIn(*value);
}

std::optional<std::string_view> Directives::String(std::string_view key) const {
  const pmix_value_t* value = Find(key);
  if (value == nullptr || value->type != PMIX_STRING) return std::nullopt;
  return View(value->data.string);
}

uint32_t Directives::TimeoutMs() const {
  return std::clamp<int64_t>(Number(PMIX_TIMEOUT).value_or(0), 0, UINT32_MAX / 1000) * 1000;
}

bool Directives::RequireOtherThan(std::initializer_list<std::string_view> known) const {
  return std::any_of(info_.begin(), info_.end(), [&](const pmix_info_t& info) {
    return (info.flags & PMIX_INFO_REQD) != 0 &&
           std::find(known.begin(), known.end(), KeyView(info.key)) == known.end();
  });
}

}  // namespace muster::shim
