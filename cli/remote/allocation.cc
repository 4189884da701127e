#include "cli/remote/allocation.h"

#include <absl/strings/str_split.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/base/posix.h"
#include "common/check.h"
#include "common/program/settings.h"
#include "common/spec/builder.h"
#include "common/spec/hosts.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

using Hosts = std::vector<v1::Host>;

std::string FirstSetOf(std::initializer_list<const char*> variables) {
  for (const char* name : variables) {
    if (!GetEnv(name).empty()) return std::string(GetEnv(name));
  }
  return "";
}

std::vector<std::string> WordsIn(const std::string& text) {
  return absl::StrSplit(text, absl::ByAnyChar(" \t"), absl::SkipEmpty());
}

absl::Status AddHost(const std::string& name, const std::string& slots, Hosts& hosts) {
  const absl::StatusOr<spec::HostList> host = spec::ParseHostList(Cat(name, ":", slots));
  if (host.ok()) hosts.insert(hosts.end(), host->hosts.begin(), host->hosts.end());
  return host.status();
}

absl::Status ReadSlurmHosts(const std::string& list, Hosts& hosts) {
  absl::StatusOr<spec::HostList> read =
      spec::ParseSlurmHosts(list, FirstSetOf({"SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"}));
  if (read.ok()) hosts = std::move(read->hosts);
  return read.status();
}

// "a 4 b 2".
absl::Status ReadLsfHosts(const std::string& list, Hosts& hosts) {
  const std::vector<std::string> words = WordsIn(list);
  for (size_t at = 0; at < words.size(); at += 2)
    MUSTER_RETURN_IF_ERROR(AddHost(words[at], at + 1 < words.size() ? words[at + 1] : "", hosts));
  return absl::OkStatus();
}

// PBS has a line for each slot. Grid Engine's lines are "HOST SLOTS QUEUE CORES".
absl::Status ReadNodeFile(const std::string& path, Hosts& hosts) {
  const absl::StatusOr<spec::UserFile> file = spec::ReadUserFile(path);
  if (!file.ok()) return file.status();
  return spec::ForEachLine(*file, spec::Comments::kWholeLines, [&](const std::string& line) {
    const std::vector<std::string> words = WordsIn(line);
    return AddHost(words[0], words.size() > 1 ? words[1] : "1", hosts);
  });
}

struct BatchDialect {
  BatchSystem system;
  std::string_view name;
  std::string job_id;
  std::string nodes;  // Empty outside its allocations.
  absl::Status (*read)(const std::string& nodes, Hosts& hosts);
  std::vector<std::string> commands;  // The first that is installed counts.
};

// Slurm is first, since its wrappers for PBS scripts set the variables of PBS too.
std::optional<BatchDialect> FindDialect() {
  const std::array<BatchDialect, 4> dialects = {{
      {BatchSystem::kSlurm,
       "slurm",
       FirstSetOf({"SLURM_JOB_ID", "SLURM_JOBID"}),
       FirstSetOf({"SLURM_JOB_NODELIST", "SLURM_NODELIST"}),
       ReadSlurmHosts,
       {"srun"}},
      {BatchSystem::kPbs,
       "pbs",
       FirstSetOf({"PBS_JOBID"}),
       FirstSetOf({"PBS_NODEFILE"}),
       ReadNodeFile,
       {"pbs_tmrsh", Cat(GetEnv("PBS_EXEC"), "/bin/pbs_tmrsh"), "pbsdsh -h"}},
      {BatchSystem::kLsf,
       "lsf",
       FirstSetOf({"LSB_JOBID"}),
       FirstSetOf({"LSB_MCPU_HOSTS"}),
       ReadLsfHosts,
       {"blaunch"}},
      {BatchSystem::kGridEngine,
       "sge",
       FirstSetOf({"JOB_ID"}),
       FirstSetOf({"PE_HOSTFILE"}),
       ReadNodeFile,
       {"qrsh -inherit -V", Cat(GetEnv("SGE_ROOT"), "/bin/", GetEnv("ARC"), "/qrsh -inherit -V")}},
  }};
  const auto* found =
      std::ranges::find_if(dialects, [](const BatchDialect& each) { return !each.nodes.empty(); });
  return found == dialects.end() ? std::nullopt : std::optional(*found);
}

}  // namespace

std::string AllocationName() {
  const std::optional<BatchDialect> dialect = FindDialect();
  if (!dialect) return "";
  std::string name = Cat(dialect->name, "-", dialect->job_id);
  std::ranges::replace(name, '/', '_');
  return name;
}

absl::StatusOr<std::optional<Allocation>> FindAllocation() {
  const std::optional<BatchDialect> dialect = FindDialect();
  if (!dialect) return std::nullopt;
  Allocation allocation{dialect->system};
  if (const absl::Status status = dialect->read(dialect->nodes, allocation.hosts); !status.ok())
    return spec::Invalid("the allocation's list of nodes cannot be read: ", status.message());
  for (const std::string& command : dialect->commands) {
    if (dialect->job_id.empty() || FindCommand(WordsIn(command).front()).empty()) continue;
    allocation.remote_start = WordsIn(command);
    break;
  }
  return allocation;
}

}  // namespace muster::cli
