// The options of Hydra's mpiexec that mean something else than any of mpirun's.

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "cli/run/parse.h"
#include "common/base/posix.h"
#include "common/check.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

// With -rankmap the job names a host for each rank, and it travels in one message.
constexpr uint64_t kMaxMappedRanks = 1 << 18;

// They are for all programs, and ranks beyond their slots go round them again.
absl::Status AddToJob(Parse& p, absl::StatusOr<spec::HostList> list) {
  if (!list.ok()) return list.status();
  for (v1::Host& host : list->hosts) {
    if (host.slots() == 0) host.set_slots(1);
    p.hydra_hosts.hosts.push_back(host);
  }
  p.hydra_hosts.excluded.insert(p.hydra_hosts.excluded.end(), list->excluded.begin(),
                                list->excluded.end());
  p.placement().set_wrap(true);
  return absl::OkStatus();
}

}  // namespace

absl::Status AddHydraHosts(Parse& p) { return AddToJob(p, spec::ParseHostList(p.value())); }

absl::Status AddHydraHostFile(Parse& p) { return AddToJob(p, p.builder.ReadHostFile(p.value())); }

absl::Status InheritOnly(Parse& p) {
  const std::vector<std::string> names = spec::Items(p.value());
  p.result.inherited.emplace(names.begin(), names.end());
  return absl::OkStatus();
}

absl::Status InheritOnlyInApp(Parse& p) {
  p.app_limits_variables = true;
  return InheritOnly(p);
}

absl::Status SetLauncher(Parse& p) {
  if (p.value() == "rsh" && p.result.ssh.command.empty()) p.result.ssh.command = "rsh";
  if (p.value() == "ssh" || p.value() == "rsh" || p.value() == "fork") return absl::OkStatus();
  return spec::Invalid("cannot be honoured with '", p.value(), "'; see --launch-agent");
}

absl::Status CheckResourceManager(Parse& p) {
  const std::string_view own = GetEnv("SLURM_JOB_ID").empty() ? "user" : "slurm";
  if (p.value() == own || p.value() == "slurm") return absl::OkStatus();
  return spec::Invalid("cannot be honoured with '", p.value(), "'; name the hosts with -f");
}

// "(0,1,0,1)", or "(vector,(FIRST,NODES,RANKS),...)".
absl::Status SetRankMap(Parse& p) {
  std::vector<uint32_t> numbers;
  for (const absl::string_view word :
       absl::StrSplit(p.value(), absl::ByAnyChar("(), "), absl::SkipEmpty())) {
    if (word != "vector" && !absl::SimpleAtoi(word, &numbers.emplace_back()))
      return spec::Invalid("needs numbers, not '", word, "'");
  }
  if (std::ranges::count(p.value(), '(') < 2) {
    p.rank_map = numbers;
    return absl::OkStatus();
  }
  if (numbers.size() % 3 != 0) return spec::Invalid("needs three numbers in each block");
  for (size_t at = 0; at < numbers.size(); at += 3) {
    const uint64_t ranks = uint64_t{numbers[at + 1]} * numbers[at + 2];
    if (p.rank_map.size() + ranks > kMaxMappedRanks)
      return spec::Invalid("it has more than ", kMaxMappedRanks, " ranks");
    for (uint64_t rank = 0; rank < ranks; ++rank)
      p.rank_map.push_back(numbers[at] + rank / numbers[at + 2]);
  }
  return absl::OkStatus();
}

absl::Status SetUniverse(Parse& p) {
  uint32_t size = 0;
  const bool usual = spec::Lower(p.value()) == "system" || spec::Lower(p.value()) == "infinite";
  if (!usual) MUSTER_RETURN_IF_ERROR(spec::ReadCount("", p.value(), size));
  p.placement().set_universe_size(size);
  return absl::OkStatus();
}

absl::Status FinishHydraOptions(Parse& p) {
  if (p.app_limits_variables && p.spec().apps_size() > 1)
    return spec::Invalid("-envlist and -envnone cannot be honoured for one program of several");
  p.values = {std::string(GetEnv("HYDRA_HOST_FILE"))};
  if (!p.value().empty() && p.hydra_hosts.hosts.empty() && !p.builder.has_hosts())
    MUSTER_RETURN_IF_ERROR(AddHydraHostFile(p));
  p.builder.AddHostsOfJob(p.hydra_hosts);
  if (p.ranks_per_host > 0) {
    p.placement().set_ranks_per_object(p.ranks_per_host);
    p.placement().set_wrap(true);
    if (p.placement().map_level() != v1::LEVEL_UNSPECIFIED)
      return spec::Invalid("-ppn cannot go with a mapping by objects; use --map-by ppr:N:OBJECT");
  }
  if (p.rank_map.empty()) return absl::OkStatus();
  size_t rank = 0;
  for (v1::App& app : *p.spec().mutable_apps()) {
    if (app.count() == 0) app.set_count(p.rank_map.size());
    if (rank + app.count() > kMaxMappedRanks)
      return spec::Invalid("-rankmap cannot place more than ", kMaxMappedRanks, " ranks");
    for (uint32_t index = 0; index < app.count(); ++index)
      app.add_hosts()->set_name(Cat("+n", p.rank_map[rank++ % p.rank_map.size()]));
  }
  return p.builder.Apply("map-by", "seq");
}

}  // namespace muster::cli
