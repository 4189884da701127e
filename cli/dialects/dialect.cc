#include "cli/dialects/dialect.h"

#include "cli/dialects/mpi_installations.h"
#include "common/spec/policies.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

constexpr std::string_view kOnlyHydras = "hosts f ppn rankmap binding";
constexpr std::string_view kNotHydras =
    "N npersocket pernode ppr bynode byslot bycore bysocket bind-to-none bind-to-core "
    "bind-to-socket rank-by rankfile cpus-per-rank cpu-list use-hwthread-cpus nolocal "
    "oversubscribe nooversubscribe add-host add-hostfile beside";
constexpr std::string_view kAmbiguous =
    "host hostfile map-by bind-to N npersocket pernode ppr bynode byslot bycore bysocket "
    "bind-to-core bind-to-socket cpus-per-rank output-filename";

bool HydraTakes(const GivenOption& given) {
  if (given.is(kNotHydras)) return false;
  const std::string value = spec::Lower(given.value());
  if (given.name() == "map-by") return spec::ParseUnit(value).has_value();
  if (given.name() == "bind-to")
    return spec::ParseUnit(value) || value == "none" || value == "rr" || value.starts_with("user:");
  return given.name() != "host" || !given.spelling.ends_with("-H");
}

// Hydra pays no heed to Open MPI's settings for placement.
Line AsHydraSeesIt(Line line) {
  std::erase_if(line.front().options, [](const GivenOption& given) {
    return given.is_implied && (given.is(kNotHydras) || given.is("map-by bind-to host"));
  });
  return line;
}

bool HydraTakes(const Line& line) {
  return std::ranges::all_of(line, [](const Program& program) {
    return std::ranges::all_of(program.options,
                               [](const GivenOption& given) { return HydraTakes(given); });
  });
}

}  // namespace

Dialect ChooseDialect(Line& line, const std::string& link) {
  const bool lacks_count = std::ranges::any_of(line, [](const Program& program) {
    return std::ranges::none_of(program.options, [](const GivenOption& given) {
      return given.name() == "n" && given.value() != "0";
    });
  });
  const bool is_hydras = FindGiven(line, kOnlyHydras) != nullptr;
  // Finding out takes about as long as starting a rank.
  if (!is_hydras && FindGiven(line, kAmbiguous) == nullptr && (link.empty() || !lacks_count))
    return Dialect::kOpenMpi5;
  MpiFamily family = MpiFamily::kUnknown;
  for (const Program& program : line) {
    if (family == MpiFamily::kUnknown) family = FindMpiOf(program.argv).family;
  }
  if (family == MpiFamily::kUnknown && !link.empty()) family = FamilyOfHiddenLauncher(link);
  const bool is_mpich = family == MpiFamily::kMpich || family == MpiFamily::kIntel;
  // `muster run` without a count fills the slots of its hosts, whatever the program.
  if ((is_hydras || (is_mpich && (!link.empty() || !lacks_count))) &&
      HydraTakes(AsHydraSeesIt(line))) {
    line = AsHydraSeesIt(std::move(line));
    return family == MpiFamily::kIntel ? Dialect::kIntelHydra : Dialect::kHydra;
  }
  return family == MpiFamily::kOpenMpi4 ? Dialect::kOpenMpi4 : Dialect::kOpenMpi5;
}

}  // namespace muster::cli
