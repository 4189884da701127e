// A list of names in which those that count up, as n008, n009, n010 or 10.0.0.1:7001 and
// 10.0.0.2:7001 do, are one entry. Every node of a job holds the names and addresses of all the
// others, which would otherwise cost the square of their number.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace muster {

class NameList {
 public:
  // Names with the numbers from `first` on between `prefix` and `suffix`. If `digits` is 0 there is
  // no number, and one name.
  struct Run {
    std::string prefix;
    std::string suffix;
    uint32_t first = 0;
    uint32_t digits = 0;  // A shorter number has zeros in front.
    uint32_t end = 0;     // The position in the list after its last name.

    static auto Fields(auto& m) { return std::tie(m.prefix, m.suffix, m.first, m.digits, m.end); }
  };

  NameList() = default;
  explicit NameList(std::vector<Run> runs) : runs_(std::move(runs)) {}

  void Append(std::string_view name);

  uint32_t size() const { return runs_.empty() ? 0 : runs_.back().end; }
  const std::vector<Run>& runs() const { return runs_; }

  // `position` must be below size().
  std::string operator[](uint32_t position) const;
  // The first position with that name.
  std::optional<uint32_t> Find(std::string_view name) const;

  std::vector<std::string> All() const;

  static auto Fields(auto& m) { return std::tie(m.runs_); }

 private:
  uint32_t BeginOf(const Run& run) const { return &run == runs_.data() ? 0 : (&run - 1)->end; }

  std::vector<Run> runs_;
};

}  // namespace muster
