#include "agent/jobs/variables.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <span>

#include "common/base/allocation_variables.h"
#include "common/base/hash.h"
#include "common/base/mpi_libraries.h"
#include "common/rpc/address.h"
#include "common/rpc/socket_channel.h"
#include "common/spec/variable_names.h"
#include "common/spec/words.h"
#include "common/text.h"

namespace muster::agent {
namespace {

using keeper::EnvironmentEdit;
using spec::Matches;
using Action = EnvironmentEdit::Action;

// A name that ends in '*' stands for all that begin like it.

// All that ranks get of the agent's own environment, unless its policy says more.
constexpr std::array<std::string_view, 16> kHostFacts = {"GPU_DEVICE_ORDINAL",
                                                         "HOST",
                                                         "HOSTNAME",
                                                         "PATH",
                                                         "TMPDIR",
                                                         "TZ",
                                                         "LANG",
                                                         "HOME",
                                                         "USER",
                                                         "LOGNAME",
                                                         "SHELL",
                                                         "CUDA_VISIBLE_DEVICES",
                                                         "HIP_VISIBLE_DEVICES",
                                                         "ROCR_VISIBLE_DEVICES",
                                                         "ZE_AFFINITY_MASK",
                                                         "MUSTER_OPENPMIX"};

// These describe a job that encloses the caller, or the agent, and would mislead the ranks.
constexpr auto kOfEnclosingJob = std::to_array<std::string_view>({
    local::kStdoutVariable, local::kTracerVariable,
    local::kAgentVariable,  local::kSecretVariable,
    "MUSTER_RESTART_COUNT", "PMIX_BFROP_*",
    "PMIX_DSTORE_*",        "PMIX_GDS_MODULE",
    "PMIX_HOSTNAME",        "PMIX_ID",
    "PMIX_KEEPALIVE_PIPE",  "PMIX_LAUNCHER_*",
    "PMIX_NAMESPACE",       "PMIX_PARAM_FILE_PASSED",
    "PMIX_PTL_MODULE",      "PMIX_RANK",
    "PMIX_SECURITY_MODE",   "PMIX_SERVER_*",
    "PMIX_SYSTEM_TMPDIR",   "PMIX_VERSION",
    "SLURM_STEP*",          "SLURM_SRUN_COMM_*",
    "SLURM_CPU_BIND_*",     "SLURM_PMI*",
    "SLURM_GTIDS",          "SLURM_TASK_PID",
    "MUSTER_ATTEMPT",       "MUSTER_ALLOCATION_*",
    "BASH_FUNC_muster%%",   "BASH_FUNC_mpirun%%",
    "BASH_FUNC_mpiexec%%",
});

// These describe the caller's host or login. Each node has its own.
constexpr auto kOfHost = std::to_array<std::string_view>({
    "HOST",
    "HOSTNAME",
    "DISPLAY",
    "XAUTHORITY",
    "SSH_*",
    "KUBERNETES_*",
    "XDG_SESSION_*",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "OLDPWD",
    "SLURMD_NODENAME",
    "SLURM_CPUS_ON_NODE",
    "SLURM_GPUS_ON_NODE",
    "SLURM_TOPOLOGY_*",
});

// Linux refuses to run a program that has a variable above 128 KiB.
constexpr size_t kMaxInformativeBytes = 32 << 10;

void Unset(std::span<const std::string_view> patterns, Edits& edits) {
  for (std::string_view pattern : patterns) {
    const bool is_prefix = pattern.ends_with('*');
    if (is_prefix) pattern.remove_suffix(1);
    edits.push_back({is_prefix ? Action::kUnsetPrefix : Action::kUnset, std::string(pattern)});
  }
}

// A keeper in another container has the environment of the ranks' own image.
Edits HostVariables(const LaunchSite& site) {
  if (site.in_container || site.environment.whole) return {};
  const std::vector<std::string_view> passed(site.environment.passed.begin(),
                                             site.environment.passed.end());
  Edits edits = {{Action::kUnsetPrefix, ""}};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const spec::Setting own(*entry);
    if (Matches(kHostFacts, own.name) || Matches(passed, own.name))
      edits.push_back({Action::kSet, own.name, own.value});
  }
  return edits;
}

// An allocation's links go with it, and anybody could then make a directory of that name.
std::string ValueFor(const std::string& name, const std::string& text) {
  if (name != "PATH") return FromText(text);
  std::vector<std::string> directories = spec::Split(FromText(text), ':');
  std::erase_if(directories,
                [](const std::string& each) { return each.ends_with(kAllocationLinks); });
  return absl::StrJoin(directories, ":");
}

void AddCallersVariables(const v1::JobSpec& spec, const LaunchSite& site, Edits& edits) {
  std::vector<std::string_view> stale(kOfEnclosingJob.begin(), kOfEnclosingJob.end());
  // Users may set what Muster sets too, so that is dropped only if it comes from a rank of ours.
  const bool from_rank = spec.environment().contains(local::kJobDirectoryVariable);
  if (from_rank) stale.emplace_back(mpi::kOpenMpiSharedMemoryDirectory);
  for (const mpi::Library* library : mpi::kLibraries) {
    const mpi::Names names = library->launchers_variables;
    stale.insert(stale.end(), names.begin(), names.end());
    for (const mpi::Variable& variable : library->variables) {
      if (from_rank) stale.emplace_back(variable.name);
    }
  }
  if (const auto spared = spec.environment().find(mpi::kSparedVariable);
      spared != spec.environment().end()) {
    stale.emplace_back(mpi::kSparedVariable);
    for (const auto& [name, value] : spec.environment()) {
      if (mpi::IsSpared(spared->second, Cat(name, "=", value))) stale.emplace_back(name);
    }
  }
  Unset(stale, edits);
  for (const auto& [name, value] : spec.environment()) {
    if (Matches(stale, name)) continue;
    if (!site.environment.callers_are_local && Matches(kOfHost, name)) continue;
    if (site.in_container &&
        (Matches(spec::kOfAccount, name) || Matches(spec::kOfFileSystem, name)))
      continue;
    edits.push_back({Action::kSet, FromText(name), ValueFor(name, value)});
  }
}

Action ActionOf(const v1::EnvironmentDirective& directive) {
  switch (directive.action()) {
    case v1::EnvironmentDirective::ACTION_ADD: return Action::kDefault;
    case v1::EnvironmentDirective::ACTION_UNSET: return Action::kUnset;
    case v1::EnvironmentDirective::ACTION_PREPEND: return Action::kPrepend;
    case v1::EnvironmentDirective::ACTION_APPEND: return Action::kAppend;
    default: return Action::kSet;
  }
}

void AddDirectives(const google::protobuf::RepeatedPtrField<v1::EnvironmentDirective>& directives,
                   Edits& edits) {
  for (const v1::EnvironmentDirective& directive : directives) {
    edits.push_back({ActionOf(directive), FromText(directive.name()),
                     ValueFor(directive.name(), directive.value()),
                     directive.separator().empty() ? ":" : FromText(directive.separator())});
  }
}

EnvironmentEdit Set(const char* name, const auto& value) {
  return {Action::kSet, name, Cat(value)};
}

// What the user or the site has set stays.
EnvironmentEdit Default(const char* name, const auto& value) {
  return {Action::kDefault, name, Cat(value)};
}

// A job that leaves the choice to us gets the variables of both, so the user never has to say which
// library a program has.
std::vector<mpi::Variable> MpiVariables(const v1::JobSpec& spec) {
  std::vector<mpi::Variable> variables;
  for (const mpi::Library* library : mpi::kLibraries) {
    if (library == &mpi::kOpenMpi ? UsesShim(spec) : UsesWire(spec))
      variables.insert(variables.end(), library->variables.begin(), library->variables.end());
  }
  return variables;
}

// Nothing if it is not to be set, or differs from rank to rank.
std::optional<std::string> ValueOf(const mpi::Variable& variable, const JobData& job,
                                   const AppInfo& app, const std::string& node) {
  const JobInfo& info = job.info();
  const auto of_each_app = [&](uint32_t AppInfo::*member) {
    return absl::StrJoin(info.apps, " ",
                         [&](std::string* out, const AppInfo& each) { *out += Cat(each.*member); });
  };
  switch (variable.fact) {
    case mpi::Fact::kText: return variable.text;
    case mpi::Fact::kSize: return Cat(info.size());
    case mpi::Fact::kLocalSize: return Cat(job.here().size());
    case mpi::Fact::kUniverseSize: return Cat(info.universe_size);
    case mpi::Fact::kNode: return node;
    case mpi::Fact::kFabricKey:
      return absl::StrFormat("%016x-%016x", StableHash(info.nspace, 0), StableHash(info.nspace, 1));
    case mpi::Fact::kOversubscribed:
      if (info.oversubscribed) return "1";
      break;
    case mpi::Fact::kCommand: return app.argv.front().substr(app.argv.front().rfind('/') + 1);
    case mpi::Fact::kArguments:
      if (std::string all = absl::StrJoin(app.argv.begin() + 1, app.argv.end(), " ");
          !all.empty() && all.size() < kMaxInformativeBytes)
        return all;
      break;
    case mpi::Fact::kDirectory: return app.working_directory;
    case mpi::Fact::kAppCount: return Cat(info.apps.size());
    case mpi::Fact::kFirstRanks: return of_each_app(&AppInfo::first_rank);
    case mpi::Fact::kAppSizes: return of_each_app(&AppInfo::size);
    case mpi::Fact::kRank:
    case mpi::Fact::kLocalRank: break;
  }
  return std::nullopt;
}

void AddWiring(const wire::LaunchJob& launch, const JobData& job, const AppInfo& app,
               const LaunchSite& site, Edits& edits) {
  const JobInfo& info = job.info();
  edits.insert(edits.end(),
               {Set("MUSTER_JOB_ID", Number(info.id)), Set("MUSTER_SIZE", info.size()),
                // Or what a Fortran rank prints just before it aborts stays in its buffer.
                Default("GFORTRAN_UNBUFFERED_PRECONNECTED", "y")});
  for (const mpi::Variable& variable : MpiVariables(launch.spec())) {
    const bool yields = variable.unless == mpi::Variable::Unless::kSet;
    if (const std::optional<std::string> value = ValueOf(variable, job, app, site.node))
      edits.push_back({yields ? Action::kDefault : Action::kSet, variable.name, *value});
  }
  if (!UsesShim(launch.spec())) return;
  edits.insert(edits.end(),
               {Set(local::kAgentVariable, site.socket),
                Set(local::kSecretVariable, launch.secret()),
                Set(local::kNamespaceVariable, info.nspace),
                Set("PMIX_HOSTNAME", site.node),
                // A program built with AddressSanitizer stops if any library is preloaded.
                {Action::kPrepend, "ASAN_OPTIONS", "verify_asan_link_order=0"}});
}

// Rank 0 listens at a port below those that the kernel hands out, which differs from job to job.
void AddTorchVariables(const JobData& job, const std::string& own_node, Edits& edits) {
  const JobInfo& info = job.info();
  const absl::StatusOr<rpc::Address> first =
      rpc::Address::Parse(job.PeerOf(info.map.NodeOf(0)).address());
  const bool is_far = info.nodes.size() > 1 && first.ok() && !first->is_unix();
  edits.insert(edits.end(),
               {Set("WORLD_SIZE", info.size()),
                Set("LOCAL_WORLD_SIZE", job.here().size()),
                Set("GROUP_RANK", Number(*job.FindNode(own_node))),
                Set("GROUP_WORLD_SIZE", info.nodes.size()),
                Set("ROLE_NAME", "default"),
                Set("ROLE_WORLD_SIZE", info.size()),
                Set("TORCHELASTIC_RUN_ID", info.nspace),
                Set("TORCHELASTIC_RESTART_COUNT", 0),
                Set("TORCHELASTIC_MAX_RESTARTS", 0),
                Set("TORCHELASTIC_USE_AGENT_STORE", "False"),
                Default("TORCH_NCCL_ASYNC_ERROR_HANDLING", 1),
                {Action::kDefault, "MASTER_ADDR", is_far ? first->host : "127.0.0.1"},
                {Action::kDefault, "MASTER_PORT", Cat(20'000 + StableHash(info.nspace) % 10'000)}});
}

// The steps of a task keep its variables, which they have from its script.
void AddQueueVariables(const wire::LaunchJob& launch, const LaunchSite& site, Edits& edits) {
  if (launch.spec().retries() > 0 || launch.retries() > 0)
    edits.push_back(Set("MUSTER_ATTEMPT", launch.retries() + 1));
  if (launch.array_id() != 0) {
    edits.insert(edits.end(), {Set("MUSTER_ARRAY_ID", launch.array_id()),
                               Set("MUSTER_ARRAY_INDEX", launch.array_index())});
  } else if (launch.allocation_id() == 0 || launch.spec().has_allocation()) {
    edits.push_back({Action::kUnsetPrefix, "MUSTER_ARRAY_"});
  }
  if (launch.allocation_id() == 0) return;
  edits.insert(edits.end(),
               {Set(kAllocationIdVariable, launch.allocation_id()),
                Set(kAllocationLinkVariable,
                    Cat(launch.outline().nspace(), " ", rpc::CommandSocketBeside(site.socket)))});
  const auto& inherited = launch.spec().environment();
  if (!launch.spec().has_allocation()) {
    if (inherited.contains("MUSTER_ATTEMPT"))
      edits.push_back(Default("MUSTER_ATTEMPT", inherited.at("MUSTER_ATTEMPT")));
    return;
  }
  uint64_t ranks = 0;
  std::string hosts;
  for (const v1::NodeShare& share : launch.shares()) {
    ranks += share.ranks();
    hosts += Cat(hosts.empty() ? "" : ",", share.node(), ":", share.ranks());
  }
  edits.push_back(Set("MUSTER_ALLOCATION_SIZE", ranks));
  if (hosts.size() < 3 * kMaxInformativeBytes)
    edits.push_back(Set("MUSTER_ALLOCATION_HOSTS", hosts));
}

// Programs that find themselves in a Slurm job take their rank from its variables.
bool IsInSlurmJob(const v1::JobSpec& spec) { return spec.environment().contains("SLURM_JOB_ID"); }

}  // namespace

Edits AskedVariables(const v1::JobSpec& spec, const v1::App& app) {
  Edits edits;
  AddCallersVariables(spec, {}, edits);
  AddDirectives(spec.environment_directives(), edits);
  AddDirectives(app.environment_directives(), edits);
  return edits;
}

Edits JobVariables(const wire::LaunchJob& launch, const JobData& job, const JobUser& user,
                   const LaunchSite& site) {
  const v1::JobSpec& spec = launch.spec();
  Edits edits = HostVariables(site);
  if (!user.account.groups.empty()) {
    const std::string& name = launch.outline().user();
    edits.insert(edits.end(), {Set("HOME", user.home), Set("USER", name), Set("LOGNAME", name)});
  }
  AddCallersVariables(spec, site, edits);
  AddQueueVariables(launch, site, edits);
  if (IsInSlurmJob(spec)) {
    edits.insert(edits.end(),
                 {Set("SLURM_NTASKS", job.info().size()), Set("SLURM_NPROCS", job.info().size()),
                  Set("SLURM_NODEID", Number(*job.FindNode(site.node))),
                  Default("SLURMD_NODENAME", site.node)});
  }
  AddDirectives(spec.environment_directives(), edits);
  if (spec.torch_environment()) AddTorchVariables(job, site.node, edits);
  return edits;
}

Edits AppVariables(const wire::LaunchJob& launch, const JobData& job, const LaunchSite& site,
                   size_t index) {
  const v1::App& asked = launch.outline().apps(static_cast<int>(index));
  Edits edits;
  if (const std::string prefix = FromText(asked.prefix()); !prefix.empty()) {
    edits = {{Action::kPrepend, "PATH", prefix + "/bin"},
             {Action::kPrepend, "LD_LIBRARY_PATH", prefix + "/lib"}};
  }
  AddDirectives(asked.environment_directives(), edits);
  const uint32_t own_cpus = asked.binding().cpus_per_rank();
  if (const uint32_t cpus = own_cpus > 0 ? own_cpus : launch.spec().placement().cpus_per_rank();
      cpus > 0 && !launch.spec().has_allocation())  // Its steps would inherit that.
    edits.push_back(Default("OMP_NUM_THREADS", cpus));
  if (launch.spec().torch_environment() && job.here().size() > 1)
    edits.push_back(Default("OMP_NUM_THREADS", 1));
  AddWiring(launch, job, job.info().apps[index], site, edits);
  return edits;
}

Edits RankVariables(const v1::JobSpec& spec, Rank rank, size_t local_rank) {
  Edits edits = {Set("MUSTER_RANK", rank), Set("MUSTER_LOCAL_RANK", local_rank)};
  if (UsesShim(spec)) edits.push_back(Set(local::kRankVariable, rank));
  for (const mpi::Variable& variable : MpiVariables(spec)) {
    if (variable.fact == mpi::Fact::kRank) edits.push_back(Set(variable.name, rank));
    if (variable.fact == mpi::Fact::kLocalRank) edits.push_back(Set(variable.name, local_rank));
  }
  if (IsInSlurmJob(spec))
    edits.insert(edits.end(), {Set("SLURM_PROCID", rank), Set("SLURM_LOCALID", local_rank)});
  if (spec.torch_environment())
    edits.insert(edits.end(),
                 {Set("RANK", rank), Set("ROLE_RANK", rank), Set("LOCAL_RANK", local_rank)});
  return edits;
}

}  // namespace muster::agent
