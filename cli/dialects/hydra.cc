// The options of Hydra's mpiexec that mean something else than any of mpirun's.

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "cli/dialects/parse.h"
#include "common/base/posix.h"
#include "common/check.h"
#include "common/spec/policies.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

// With -rankmap the job names a host for each rank, and it travels in one message.
constexpr uint64_t kMaxMappedRanks = 1 << 18;

// Ranks beyond their slots go round them again. They are for all programs, unless a later one has
// hosts too, as Intel's launcher allows.
absl::Status AddToJob(Parse& p, absl::StatusOr<spec::HostList> list) {
  if (!list.ok()) return list.status();
  // Intel's launcher gives a host a rank for each core, except in a machine file.
  const GivenOption* file = FindGiven(p.line, "hostfile");
  const bool has_one = p.dialect != Dialect::kIntelHydra ||
                       (file != nullptr && file->spelling.ends_with("machinefile"));
  for (v1::Host& host : list->hosts) {
    if (host.slots() == 0 && has_one) host.set_slots(1);
  }
  p.placement().set_wrap(true);
  if (std::ranges::count_if(
          p.line, [](const Program& one) { return FindGiven({one}, "host") != nullptr; }) > 1) {
    p.builder.AddHosts(*list, /*from_file=*/false);
    return absl::OkStatus();
  }
  p.hydra_hosts.hosts.insert(p.hydra_hosts.hosts.end(), list->hosts.begin(), list->hosts.end());
  p.hydra_hosts.excluded.insert(p.hydra_hosts.excluded.end(), list->excluded.begin(),
                                list->excluded.end());
  return absl::OkStatus();
}

// Hydra has one binding for the job. Several are Muster's own way to bind each program.
bool BindsAsHydra(const Parse& p) {
  std::map<std::string_view, std::set<std::string>> values;
  for (const Program& program : p.line) {
    for (const GivenOption& given : program.options) values[given.name()].insert(given.value());
  }
  return IsHydra(p.dialect) && values["bind-to"].size() <= 1 && values["map-by"].size() <= 1 &&
         !values.contains("gpus-per-rank");
}

bool IsInAllocation() {
  return std::ranges::any_of(std::array{"SLURM_JOB_ID", "PBS_NODEFILE", "LSB_JOBID", "PE_HOSTFILE"},
                             [](const char* name) { return !GetEnv(name).empty(); });
}

}  // namespace

absl::Status AddHydraHosts(Parse& p) { return AddToJob(p, spec::ParseHostList(p.value())); }

absl::Status AddHydraHostFile(Parse& p) { return AddToJob(p, p.builder.ReadHostFile(p.value())); }

absl::Status AddHostList(Parse& p) {
  return IsHydra(p.dialect) ? AddHydraHosts(p) : p.builder.Apply("host", p.value());
}

absl::Status AddHostFile(Parse& p) {
  return IsHydra(p.dialect) ? AddHydraHostFile(p) : p.builder.Apply("hostfile", p.value());
}

// By itself it does nothing there.
absl::Status MapBy(Parse& p) {
  return BindsAsHydra(p) ? absl::OkStatus() : p.builder.Apply("map-by", p.value());
}

absl::Status BindTo(Parse& p) {
  return BindsAsHydra(p) ? BindAsHydra(p, p.value()) : p.builder.Apply("bind-to", p.value());
}

absl::Status BindAsHydra(Parse& p, const std::string& value) {
  v1::Placement& placement = p.placement();
  placement.clear_cycle();
  const std::optional<spec::Unit> bound = spec::ParseUnit(value);
  if (!bound) return spec::ParseBindTo(value, placement);
  const GivenOption* mapping = FindGiven(p.line, "map-by");
  const spec::Unit mapped =
      spec::ParseUnit(mapping == nullptr ? value : mapping->value()).value_or(*bound);
  placement.set_bind_to(bound->level);
  placement.set_map_level(mapped.level);
  placement.mutable_cycle()->set_bind_count(bound->count);
  placement.mutable_cycle()->set_map_count(mapped.count);
  if (bound->level >= v1::LEVEL_CORE && bound->count > 1) placement.set_cpus_per_rank(bound->count);
  return absl::OkStatus();
}

absl::Status SetRanksPerHost(Parse& p) {
  p.placement().set_wrap(true);
  return p.builder.Apply("ranks-per-node", p.value());
}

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
  if (HasWord("ssh rsh fork slurm pbs pbsdsh lsf sge", p.value())) return absl::OkStatus();
  return spec::Invalid("does not support '", p.value(), "'; use --launch-agent COMMAND");
}

absl::Status CheckResourceManager(Parse& p) {
  if (HasWord("slurm pbs lsf sge", p.value()) || (p.value() == "user" && !IsInAllocation()))
    return absl::OkStatus();
  return spec::Invalid("does not support '", p.value(), "'; name the hosts with -f");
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
    return spec::Invalid(
        "-envlist and -envnone can only hold for the whole job; use -genvlist or -genvnone");
  std::string file;
  // The last is for an MPIJob whose manifest does not say that its program is MPICH's.
  for (const char* name : {"HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE", "MUSTER_POD_HOSTFILE"}) {
    if (file.empty()) file = GetEnv(name);
  }
  if (!file.empty() && p.hydra_hosts.hosts.empty() && !p.builder.has_hosts())
    MUSTER_RETURN_IF_ERROR(AddToJob(p, p.builder.ReadHostFile(file, /*is_default=*/true)));
  p.builder.AddHostsOfJob(p.hydra_hosts);
  const bool has_one_slot = p.dialect == Dialect::kHydra && p.is_link && !p.builder.has_hosts() &&
                            FindGiven(p.line, "ppn rankmap") == nullptr && !IsInAllocation();
  for (v1::App& app : *p.spec().mutable_apps()) {
    if (has_one_slot && app.count() == 0) app.set_count(1);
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
