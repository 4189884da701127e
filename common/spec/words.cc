#include "common/spec/words.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

namespace muster::spec {

std::string Trim(const std::string& text) { return std::string(absl::StripAsciiWhitespace(text)); }
std::string Lower(const std::string& text) { return absl::AsciiStrToLower(text); }

std::vector<std::string> Split(const std::string& text, char separator) {
  return absl::StrSplit(text, separator);
}

std::vector<std::string> Items(const std::string& list) {
  std::vector<std::string> items;
  for (const std::string& item : Split(list, ',')) {
    if (!Trim(item).empty()) items.push_back(Trim(item));
  }
  return items;
}

Setting::Setting(const std::string& word) : name(word.substr(0, word.find('='))) {
  if (name.size() < word.size()) value = word.substr(name.size() + 1);
}

absl::Status ReadCount(std::string_view what, const std::string& text, uint32_t& count) {
  if (absl::SimpleAtoi(text, &count) && count > 0) return absl::OkStatus();
  return Invalid(what, what.empty() ? "" : " ", "needs a number above 0, not '", text, "'");
}

absl::StatusOr<RankSet> ReadNumbers(const std::string& list) {
  RankSet numbers;
  for (const std::string& item : Split(list, ',')) {
    const std::vector<std::string> ends = Split(item, '-');
    uint32_t first = 0;
    uint32_t last = 0;
    if (ends.size() > 2 || !absl::SimpleAtoi(ends.front(), &first) ||
        !absl::SimpleAtoi(ends.back(), &last) || first > last || last == UINT32_MAX) {
      return Invalid("'", list, "' is not a list such as 0-3,8");
    }
    numbers.Add(RankRange{first, last + 1});
  }
  return numbers;
}

absl::StatusOr<std::string_view> MatchKeyword(const std::string& word,
                                              std::span<const std::string_view> keywords) {
  const std::string wanted = Lower(word);
  std::vector<std::string_view> begun;
  for (const std::string_view keyword : keywords) {
    if (keyword == wanted) return keyword;
    if (!wanted.empty() && keyword.starts_with(wanted)) begun.push_back(keyword);
  }
  if (begun.size() == 1) return begun.front();
  std::string choices;
  for (const std::string_view keyword : begun.empty() ? keywords : begun) {
    choices += Cat(choices.empty() ? "" : ", ", keyword);
  }
  return Invalid("'", word, begun.empty() ? "' is none of " : "' could be any of ", choices);
}

}  // namespace muster::spec
