#include "common/base/name_list.h"

#include <algorithm>
#include <charconv>

namespace muster {
namespace {

constexpr std::string_view kDigits = "0123456789";
// So that no number overflows, however long its run.
constexpr size_t kMaxDigits = 9;

std::string NameIn(const NameList::Run& run, uint32_t index) {
  if (run.digits == 0) return run.prefix;
  const std::string number = std::to_string(run.first + index);
  const size_t zeros = run.digits - std::min<size_t>(run.digits, number.size());
  return run.prefix + std::string(std::min(zeros, kMaxDigits), '0') + number + run.suffix;
}

// 0 unless it begins with a digit.
uint32_t NumberIn(std::string_view text) {
  uint32_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// The run that has these two as its first names, if there is one.
std::optional<NameList::Run> RunOf(std::string_view first, std::string_view second) {
  size_t end = 0;
  for (size_t begin = 0; (begin = first.find_first_of(kDigits, end)) != std::string_view::npos;) {
    end = std::min(first.find_first_not_of(kDigits, begin), first.size());
    begin = std::max(begin, end - std::min(end, kMaxDigits));
    NameList::Run run{.prefix = std::string(first.substr(0, begin)),
                      .suffix = std::string(first.substr(end)),
                      .first = NumberIn(first.substr(begin, end - begin)),
                      .digits = static_cast<uint32_t>(end - begin)};
    if (NameIn(run, 1) == second) return run;
  }
  return std::nullopt;
}

}  // namespace

void NameList::Append(std::string_view name) {
  const uint32_t position = size();
  bool continues = false;
  if (!runs_.empty() && runs_.back().digits > 0) {
    continues = NameIn(runs_.back(), position - BeginOf(runs_.back())) == name;
  } else if (std::optional<Run> run =
                 runs_.empty() ? std::nullopt : RunOf(runs_.back().prefix, name)) {
    runs_.back() = *std::move(run);
    continues = true;
  }
  if (!continues) runs_.push_back({.prefix = std::string(name)});
  runs_.back().end = position + 1;
}

std::string NameList::operator[](uint32_t position) const {
  const Run& run = *std::partition_point(runs_.begin(), runs_.end(),
                                         [&](const Run& each) { return each.end <= position; });
  return NameIn(run, position - BeginOf(run));
}

std::optional<uint32_t> NameList::Find(std::string_view name) const {
  for (const Run& run : runs_) {
    if (!name.starts_with(run.prefix)) continue;
    const uint32_t index =
        run.digits == 0 ? 0 : NumberIn(name.substr(run.prefix.size())) - run.first;
    if (index < run.end - BeginOf(run) && NameIn(run, index) == name) return BeginOf(run) + index;
  }
  return std::nullopt;
}

std::vector<std::string> NameList::All() const {
  std::vector<std::string> names;
  names.reserve(size());
  for (uint32_t position = 0; position < size(); ++position) names.push_back((*this)[position]);
  return names;
}

}  // namespace muster
