// The -binding of Intel's mpiexec: NAME=VALUE, with semicolons between.

#include <absl/strings/str_join.h>

#include "cli/dialects/parse.h"
#include "common/base/posix.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

// As a value of -bind-to. Empty if there is none.
std::string BindingOfDomain(std::string domain) {
  static const auto* const objects = new std::map<std::string, std::string>{
      {"node", "none"},      {"socket", "socket"},  {"sock", "socket"},
      {"numa", "numa"},      {"core", "core"},      {"cache1", "l1cache"},
      {"cache2", "l2cache"}, {"cache3", "l3cache"}, {"cache", "l3cache"}};
  if (domain.ends_with(":compact")) domain.resize(domain.rfind(':'));
  if (domain == "omp")
    domain = GetEnv("OMP_NUM_THREADS").empty() ? "node" : GetEnv("OMP_NUM_THREADS");
  if (uint32_t threads = 0; spec::ReadCount("", domain, threads).ok())
    return Cat("hwthread:", threads);
  return objects->contains(domain) ? objects->at(domain) : "";
}

// Each CPU of "0,4-5" is a rank's.
std::string BindingOfList(const std::string& list) {
  constexpr uint32_t kMaxCpus = 16384;
  std::vector<uint32_t> cpus;
  for (const std::string& item : spec::Items(list)) {
    const absl::StatusOr<RankSet> range = spec::ReadNumbers(item);
    if (!range.ok() || cpus.size() + range->size() > kMaxCpus) return "";
    range->ForEach([&](uint32_t cpu) { cpus.push_back(cpu); });
  }
  return "user:" + absl::StrJoin(cpus, ",");
}

}  // namespace

absl::Status SetIntelBinding(Parse& p) {
  // Old versions of Hydra have the option too, with the values of -bind-to.
  if (p.value().find('=') == std::string::npos) return BindAsHydra(p, p.value());
  std::string binding;
  for (const std::string& item : spec::Split(spec::Lower(p.value()), ';')) {
    const auto [name, value] = spec::Setting(spec::Trim(item));
    if (name == "pin" && (!IsOn(value) || value == "off" || value == "disable"))
      return BindAsHydra(p, "none");
    if (name.empty() || name == "pin" ||
        (name == "order" && (value == "compact" || value == "range")))
      continue;
    binding = name == "domain" ? BindingOfDomain(value) : name == "map" ? BindingOfList(value) : "";
    if (binding.empty()) return spec::Invalid("does not support '", item, "'; use --bind-to");
  }
  return BindAsHydra(p, binding.empty() ? "core" : binding);
}

}  // namespace muster::cli
