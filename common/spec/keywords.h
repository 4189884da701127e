// Grammars that are tables of keywords, each of which may be shortened and may have a value.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "common/spec/words.h"

namespace muster::spec {

// One keyword of a grammar, and what it does to a `Target` with the text after its '='.
template <class Target>
struct Keyword {
  std::string_view name;
  absl::Status (*apply)(Target&, const std::string& value);
};

// For keywords that cannot be wrong.
#define MUSTER_KEYWORD(name, ...)                                   \
  {                                                                 \
    name, [](auto& to, [[maybe_unused]] const std::string& value) { \
      __VA_ARGS__;                                                  \
      return absl::OkStatus();                                      \
    }                                                               \
  }

template <class Target>
std::vector<std::string_view> NamesOf(std::initializer_list<Keyword<Target>> keywords) {
  std::vector<std::string_view> names;
  for (const Keyword<Target>& keyword : keywords) names.push_back(keyword.name);
  return names;
}

// Applies the keyword that `word` is.
template <class Target>
absl::Status ApplyKeyword(const std::string& word, std::initializer_list<Keyword<Target>> keywords,
                          Target& target) {
  const Setting setting(word);
  const absl::StatusOr<std::string_view> name = MatchKeyword(setting.name, NamesOf(keywords));
  if (!name.ok()) return name.status();
  return std::ranges::find(keywords, *name, &Keyword<Target>::name)->apply(target, setting.value);
}

}  // namespace muster::spec
