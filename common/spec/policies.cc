#include "common/spec/policies.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <deque>

#include "common/check.h"
#include "common/spec/keywords.h"

namespace muster::spec {
namespace {

using v1::Placement;

constexpr std::array<std::pair<std::string_view, v1::Level>, 9> kLevels = {
    {{"hwthread", v1::LEVEL_HWTHREAD},
     {"core", v1::LEVEL_CORE},
     {"l1cache", v1::LEVEL_L1CACHE},
     {"l1dcache", v1::LEVEL_L1CACHE},
     {"l2cache", v1::LEVEL_L2CACHE},
     {"l3cache", v1::LEVEL_L3CACHE},
     {"numa", v1::LEVEL_NUMA},
     {"package", v1::LEVEL_PACKAGE},
     {"socket", v1::LEVEL_PACKAGE}}};

// The word may also name a level.
template <class Target>
absl::Status ApplyKeywordOrLevel(const std::string& word,
                                 std::initializer_list<Keyword<Target>> keywords, Target& target,
                                 v1::Level& level) {
  std::vector<std::string_view> names = NamesOf(keywords);
  for (const auto& [name, named] : kLevels) names.push_back(name);
  const absl::StatusOr<std::string_view> name = MatchKeyword(Setting(word).name, names);
  if (!name.ok()) return name.status();
  const auto* found =
      std::ranges::find(kLevels, *name, [](const auto& each) { return each.first; });
  if (found == kLevels.end()) return ApplyKeyword(word, keywords, target);
  level = found->second;
  return absl::OkStatus();
}

absl::Status RefuseLimit(Placement& /*to*/, const std::string& /*value*/) {
  return Invalid("limit is not supported; use --map-by ppr:N:OBJECT");
}

absl::Status SetCpusPerRank(Placement& placement, const std::string& value) {
  uint32_t cpus = 0;
  if (placement.cpus_per_rank() != 0)
    return Invalid(
        "the number of CPUs for each rank is given twice; keep either --cpus-per-rank or :pe");
  MUSTER_RETURN_IF_ERROR(ReadCount("pe=", value, cpus));
  placement.set_cpus_per_rank(cpus);
  return absl::OkStatus();
}

struct Mapping {
  Placement& placement;
  MappingExtras& extras;
  std::deque<std::string> words;

  std::string Take() {
    if (words.empty()) return "";
    std::string first = std::move(words.front());
    words.pop_front();
    return first;
  }
};

absl::Status RefuseInherit(Mapping& /*to*/, const std::string& /*value*/) {
  return Invalid("inherit is not supported; give each spawn its own mapping");
}

absl::Status ReadPerObject(Mapping& to, const std::string& /*value*/) {
  uint32_t ranks = 0;
  v1::Level level = v1::LEVEL_UNSPECIFIED;
  MUSTER_RETURN_IF_ERROR(ReadCount("ppr", to.Take(), ranks));
  MUSTER_RETURN_IF_ERROR(
      ApplyKeywordOrLevel<Mapping>(to.Take(), {MUSTER_KEYWORD("node", (void)to)}, to, level));
  to.placement.set_ranks_per_object(ranks);
  to.placement.set_map_level(level);
  return absl::OkStatus();
}

absl::Status ReadCpuList(Mapping& to, const std::string& value) {
  if (!to.placement.cpu_list().empty())
    return Invalid("the list of CPUs is given twice; keep either --cpu-list or pe-list");
  to.placement.set_cpu_list(value);
  return ReadNumbers(value).status();
}

absl::Status ReadMappingPolicy(Mapping& mapping) {
  // A qualifier alone, which would pass for the start of "pe-list".
  if (Lower(mapping.words.front()).starts_with("pe=")) return absl::OkStatus();
  const std::string word = mapping.Take();
  if (word.empty()) return absl::OkStatus();
  v1::Level level = v1::LEVEL_UNSPECIFIED;
  MUSTER_RETURN_IF_ERROR(ApplyKeywordOrLevel<Mapping>(
      word,
      {MUSTER_KEYWORD("slot", to.placement.set_map_by(Placement::MAP_BY_SLOT)),
       MUSTER_KEYWORD("node", to.placement.set_map_by(Placement::MAP_BY_NODE)),
       MUSTER_KEYWORD("seq", to.placement.set_map_by(Placement::MAP_BY_SEQUENCE)),
       MUSTER_KEYWORD("rankfile", to.extras.rank_file = true),
       {"ppr", ReadPerObject},
       {"pe-list", ReadCpuList},
       {"device",
        [](Mapping& to, const std::string& value) {
          to.placement.set_gpus_per_rank(std::max(to.placement.gpus_per_rank(), 1U));
          return Lower(value) == "gpu"
                     ? absl::OkStatus()
                     : Invalid(
                           "gpu is the only device that ranks can be mapped by; use gpu, or numa");
        }}},
      mapping, level));
  if (level != v1::LEVEL_UNSPECIFIED) mapping.placement.set_map_level(level);
  return absl::OkStatus();
}

absl::Status ReadMappingQualifier(Mapping& mapping) {
  return ApplyKeyword<Mapping>(
      mapping.Take(),
      {{"pe",
        [](Mapping& to, const std::string& value) { return SetCpusPerRank(to.placement, value); }},
       {"pe-list", ReadCpuList},
       {"span",
        [](Mapping& to, const std::string& /*value*/) {
          to.placement.set_map_by(Placement::MAP_BY_SPAN);
          const bool of_objects = to.placement.map_level() != v1::LEVEL_UNSPECIFIED;
          return of_objects ? absl::OkStatus() : Invalid("span needs an object, such as package");
        }},
       {"ordered",
        [](Mapping& to, const std::string& /*value*/) {
          to.placement.set_map_level(v1::LEVEL_CORE);
          return to.placement.cpu_list().empty() ? Invalid("ordered needs pe-list")
                                                 : absl::OkStatus();
        }},
       MUSTER_KEYWORD("oversubscribe", to.extras.oversubscribe = true),
       MUSTER_KEYWORD("nooversubscribe", to.placement.set_no_oversubscribe(true)),
       MUSTER_KEYWORD("nolocal", to.placement.set_avoid_head(true)),
       MUSTER_KEYWORD("hwtcpus", to.placement.set_hardware_threads(true)),
       MUSTER_KEYWORD("corecpus", to.placement.set_hardware_threads(false)),
       MUSTER_KEYWORD("file", to.extras.file = value),
       MUSTER_KEYWORD("noinherit", (void)to),
       {"inherit", RefuseInherit}},
      mapping);
}

// "0+2,4-7,8x3": commas part the masks, and "x" repeats one.
absl::Status ReadMasks(const std::string& text, Placement::Cycle& cycle) {
  constexpr uint32_t kMaxMasks = 16384;
  for (const std::string& item : Split(text, ',')) {
    const std::vector<std::string> parts = Split(item, 'x');
    const std::string list = absl::StrReplaceAll(parts.front(), {{"+", ","}});
    uint32_t times = 1;
    if (parts.size() > 2 || !ReadNumbers(list).ok() ||
        (parts.size() == 2 && !ReadCount("", parts.back(), times).ok()))
      return Invalid("'", item, "' is not a mask such as 0+2 or 4-7");
    if (times > kMaxMasks - cycle.os_cpus_size())
      return Invalid("it has more than ", kMaxMasks, " masks");
    for (; times > 0; --times) cycle.add_os_cpus(list);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ParseMapBy(const std::string& text, Placement& placement, MappingExtras& extras) {
  const std::vector<std::string> words = Split(text, ':');
  Mapping mapping{placement, extras, {words.begin(), words.end()}};
  MUSTER_RETURN_IF_ERROR(ReadMappingPolicy(mapping));
  while (!mapping.words.empty()) {
    // Open MPI 4 has commas between qualifiers, and Hydra a count after an object.
    std::string& next = mapping.words.front();
    const size_t comma = Lower(next).starts_with("pe-l") || Lower(next).starts_with("f")
                             ? std::string::npos
                             : next.find(',');
    if (!next.empty() && absl::ascii_isdigit(next.front())) next.insert(0, "pe=");
    if (comma != std::string::npos) {
      const std::string rest = next.substr(comma + 1);
      next.resize(comma);
      mapping.words.insert(mapping.words.begin() + 1, rest);
    }
    MUSTER_RETURN_IF_ERROR(ReadMappingQualifier(mapping));
  }
  if (extras.rank_file && extras.file.empty()) return Invalid("rankfile needs :file=PATH");
  return absl::OkStatus();
}

absl::Status ParseRankBy(const std::string& text, Placement& placement) {
  v1::Level level = v1::LEVEL_UNSPECIFIED;
  placement.set_rank_by(Placement::RANK_BY_SLOT);
  for (const std::string& word : Split(text, ':')) {
    MUSTER_RETURN_IF_ERROR(ApplyKeywordOrLevel<Placement>(
        word,
        {MUSTER_KEYWORD("slot", to.set_rank_by(Placement::RANK_BY_SLOT)),
         MUSTER_KEYWORD("node", to.set_rank_by(Placement::RANK_BY_NODE)),
         MUSTER_KEYWORD("fill", to.set_rank_by(Placement::RANK_BY_FILL)),
         MUSTER_KEYWORD("span", to.set_rank_by(Placement::RANK_BY_SPAN))},
        placement, level));
  }
  placement.set_rank_level(level);
  return absl::OkStatus();
}

std::optional<Unit> ParseUnit(const std::string& text) {
  const std::vector<std::string> words = Split(Lower(text), ':');
  const auto* found =
      std::ranges::find(kLevels, words.front(), [](const auto& each) { return each.first; });
  Unit unit;
  if (found == kLevels.end() || words.size() > 2 ||
      (words.size() == 2 && !ReadCount("", words.back(), unit.count).ok()))
    return std::nullopt;
  unit.level = found->second;
  return unit;
}

absl::Status ParseBindTo(const std::string& text, Placement& placement) {
  if (Lower(text).starts_with("user:"))
    return ReadMasks(text.substr(text.find(':') + 1), *placement.mutable_cycle());
  const std::vector<std::string> words = Split(absl::StrReplaceAll(text, {{",", ":"}}), ':');
  v1::Level level = v1::LEVEL_UNSPECIFIED;
  MUSTER_RETURN_IF_ERROR(ApplyKeywordOrLevel<Placement>(
      words.front(),
      {MUSTER_KEYWORD("none", to.set_unbound(true)),
       MUSTER_KEYWORD("machine", to.set_unbound(true)),
       MUSTER_KEYWORD("board", to.set_unbound(true)),
       MUSTER_KEYWORD("rr", to.set_bind_to(v1::LEVEL_HWTHREAD),
                      to.mutable_cycle()->set_kernel_order(true)),
       MUSTER_KEYWORD("cpu-list", to.set_bind_to(v1::LEVEL_CORE)),
       MUSTER_KEYWORD("gpu", to.set_gpus_per_rank(std::max(to.gpus_per_rank(), 1U)))},
      placement, level));
  if (level != v1::LEVEL_UNSPECIFIED) placement.set_bind_to(level);
  for (const std::string& word : std::span(words).subspan(1)) {
    const bool is_count = !word.empty() && absl::ascii_isdigit(word.front());
    if (word == "1" && level < v1::LEVEL_CORE) continue;
    if (is_count && level < v1::LEVEL_CORE)
      return Invalid("only cores and hardware threads can be counted");
    MUSTER_RETURN_IF_ERROR(
        is_count
            ? SetCpusPerRank(placement, word)
            : ApplyKeyword<Placement>(word,
                                      {MUSTER_KEYWORD("overload", to.set_overload(true)),
                                       MUSTER_KEYWORD("overload-allowed", to.set_overload(true)),
                                       MUSTER_KEYWORD("no-overload", to.set_overload(false)),
                                       MUSTER_KEYWORD("if-supported", (void)to),
                                       MUSTER_KEYWORD("ordered", (void)to),
                                       MUSTER_KEYWORD("report", to.set_report_bindings(true)),
                                       {"limit", RefuseLimit}},
                                      placement));
  }
  return absl::OkStatus();
}

}  // namespace muster::spec
