#include "agent/jobs/variables.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <span>

#include "common/base/hash.h"
#include "common/rpc/address.h"
#include "common/spec/words.h"
#include "common/text.h"

namespace muster::agent {
namespace {

using keeper::EnvironmentEdit;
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
    local::kStdoutVariable,
    local::kAgentVariable,
    local::kSecretVariable,
    "MUSTER_RESTART_COUNT",
    "PMIX_BFROP_*",
    "PMIX_DSTORE_*",
    "PMIX_GDS_MODULE",
    "PMIX_HOSTNAME",
    "PMIX_ID",
    "PMIX_KEEPALIVE_PIPE",
    "PMIX_LAUNCHER_*",
    "PMIX_NAMESPACE",
    "PMIX_PARAM_FILE_PASSED",
    "PMIX_PTL_MODULE",
    "PMIX_RANK",
    "PMIX_SECURITY_MODE",
    "PMIX_SERVER_*",
    "PMIX_SYSTEM_TMPDIR",
    "PMIX_VERSION",
    "PMI_*",
    "PRTE_LAUNCHED",
    "MPI_LOCAL*",
    "OMPI_COMM_WORLD_*",
    "OMPI_PARENT_PORT",
    "OMPI_ARGV",
    "OMPI_MCA_ess*",
    "OMPI_MCA_pmix",
    "OMPI_MCA_orte_ess_*",
    "OMPI_MCA_orte_launch",
    "OMPI_MCA_orte_hnp_uri",
    "OMPI_MCA_orte_local_daemon_uri",
    "OMPI_MCA_orte_tmpdir_base",
    "OMPI_MCA_orte_top_session_dir",
    "OMPI_MCA_orte_jobfam_session_dir",
    // Sites set it for srun, and Intel MPI would then speak to nobody else.
    "I_MPI_PMI_LIBRARY",
    "SLURM_STEP*",
    "SLURM_SRUN_COMM_*",
    "SLURM_CPU_BIND_*",
    "SLURM_PMI*",
    "SLURM_GTIDS",
    "SLURM_TASK_PID",
});

// Users set these too, so they are dropped only if they come from a rank of ours.
constexpr std::array<std::string_view, 13> kOfEnclosingMusterJob = {
    "MPIR_CVAR_PMI_VERSION",
    "OMPI_MCA_schizo",
    "OMPI_MCA_orte_bound_at_launch",
    "OMPI_MCA_orte_precondition_transports",
    "OMPI_MCA_initial_wdir",
    "OMPI_WORLD_*",
    "OMPI_UNIVERSE_SIZE",
    "OMPI_NUM_APP_CTX",
    "OMPI_COMMAND",
    "OMPI_FIRST_RANKS",
    "OMPI_APP_CTX_NUM_PROCS",
    "OMPI_MCA_btl_vader_backing_directory",
    "OMPI_MCA_mpi_oversubscribe"};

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

// These describe the caller's files and account, of which a container has its own.
constexpr std::array<std::string_view, 16> kOfFileSystem = {
    "PATH",       "LD_*",        "HOME",    "TMPDIR",     "SHELL", "USER",
    "LOGNAME",    "XDG_*",       "LANG",    "LANGUAGE",   "LC_*",  "PYTHONPATH",
    "PYTHONHOME", "VIRTUAL_ENV", "CONDA_*", "OPAL_PREFIX"};

// Linux refuses to run a program that has a variable above 128 KiB.
constexpr size_t kMaxInformativeBytes = 32 << 10;

bool Matches(std::span<const std::string_view> patterns, std::string_view name) {
  return std::ranges::any_of(patterns, [&](std::string_view pattern) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1))
                                  : name == pattern;
  });
}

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

void AddCallersVariables(const v1::JobSpec& spec, const LaunchSite& site, Edits& edits) {
  const bool from_rank = spec.environment().contains(local::kJobDirectoryVariable);
  Unset(kOfEnclosingJob, edits);
  if (from_rank) Unset(kOfEnclosingMusterJob, edits);
  for (const auto& [name, value] : spec.environment()) {
    if (Matches(kOfEnclosingJob, name)) continue;
    if (!site.environment.callers_are_local && Matches(kOfHost, name)) continue;
    if (from_rank && Matches(kOfEnclosingMusterJob, name)) continue;
    if (site.in_container && Matches(kOfFileSystem, name)) continue;
    edits.push_back({Action::kSet, FromText(name), FromText(value)});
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
    edits.push_back({ActionOf(directive), FromText(directive.name()), FromText(directive.value()),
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

// Tells jobs apart on a PSM2 fabric: two words of 16 hexadecimal digits.
std::string FabricKey(const std::string& nspace) {
  return absl::StrFormat("%016x-%016x", StableHash(nspace, 0), StableHash(nspace, 1));
}

void AddWiring(const wire::LaunchJob& launch, const JobData& job, const std::string& own_node,
               const std::string& socket, Edits& edits) {
  const JobInfo& info = job.info();
  const auto add = [&](bool condition, std::initializer_list<EnvironmentEdit> more) {
    if (condition) edits.insert(edits.end(), more);
  };
  add(true, {Set("MUSTER_JOB_ID", Number(info.id)),
             Set("MUSTER_SIZE", info.size()),
             // Or what a Fortran rank prints just before it aborts stays in its buffer.
             {Action::kDefault, "GFORTRAN_UNBUFFERED_PRECONNECTED", "y"}});
  add(UsesWire(launch.spec()), {Set("PMI_SIZE", info.size()), Set("PMI_HOSTNAME", own_node),
                                Set("MPI_LOCALNRANKS", job.here().size()),
                                // MPICH 5 refuses to choose between the PMI and PMIx variables.
                                Default("MPIR_CVAR_PMI_VERSION", 1)});
  add(UsesShim(launch.spec()),
      {Set(local::kAgentVariable, socket),
       Set(local::kSecretVariable, launch.secret()),
       Set(local::kNamespaceVariable, info.nspace),
       Set("PMIX_HOSTNAME", own_node),
       // Without this Open MPI 4.1 runs each rank as a world of one.
       Set("OMPI_MCA_schizo", "ompi"),
       // And without this it binds ranks itself, after finding the topology in each.
       Default("OMPI_MCA_orte_bound_at_launch", 1),
       Set("OMPI_COMM_WORLD_SIZE", info.size()),
       Set("OMPI_COMM_WORLD_LOCAL_SIZE", job.here().size()),
       Set("OMPI_WORLD_SIZE", info.size()),
       Set("OMPI_WORLD_LOCAL_SIZE", job.here().size()),
       Set("OMPI_UNIVERSE_SIZE", info.universe_size),
       {Action::kDefault, "OMPI_MCA_orte_precondition_transports", FabricKey(info.nspace)},
       // A program built with AddressSanitizer stops if any library is preloaded.
       {Action::kPrepend, "ASAN_OPTIONS", "verify_asan_link_order=0"}});
  add(UsesShim(launch.spec()) && info.oversubscribed, {Default("OMPI_MCA_mpi_oversubscribe", 1)});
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

// Programs that find themselves in a Slurm job take their rank from its variables.
bool IsInSlurmJob(const v1::JobSpec& spec) { return spec.environment().contains("SLURM_JOB_ID"); }

// What Open MPI 4.1 shows in MPI_INFO_ENV.
void AddOpenMpiInfo(const JobInfo& info, const AppInfo& app, Edits& edits) {
  const auto of_each_app = [&](uint32_t AppInfo::*member) {
    return absl::StrJoin(info.apps, " ",
                         [&](std::string* out, const AppInfo& each) { *out += Cat(each.*member); });
  };
  edits.insert(edits.end(),
               {
                   Set("OMPI_COMMAND", app.argv.front().substr(app.argv.front().rfind('/') + 1)),
                   Set("OMPI_NUM_APP_CTX", info.apps.size()),
                   Set("OMPI_FIRST_RANKS", of_each_app(&AppInfo::first_rank)),
                   Set("OMPI_APP_CTX_NUM_PROCS", of_each_app(&AppInfo::size)),
                   Set("OMPI_MCA_orte_ess_num_procs", info.size()),
                   Set("OMPI_MCA_initial_wdir", app.working_directory),
               });
  const std::string arguments = absl::StrJoin(app.argv.begin() + 1, app.argv.end(), " ");
  if (!arguments.empty() && arguments.size() < kMaxInformativeBytes) {
    edits.push_back(Set("OMPI_ARGV", arguments));
  }
}

}  // namespace

Edits JobVariables(const wire::LaunchJob& launch, const JobData& job, const JobUser& user,
                   const LaunchSite& site) {
  const v1::JobSpec& spec = launch.spec();
  Edits edits = HostVariables(site);
  if (!user.account.groups.empty()) {
    const std::string& name = launch.outline().user();
    edits.insert(edits.end(), {Set("HOME", user.home), Set("USER", name), Set("LOGNAME", name)});
  }
  AddCallersVariables(spec, site, edits);
  if (IsInSlurmJob(spec)) {
    edits.insert(edits.end(),
                 {Set("SLURM_NTASKS", job.info().size()), Set("SLURM_NPROCS", job.info().size()),
                  Set("SLURM_NODEID", Number(*job.FindNode(site.node)))});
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
      cpus > 0)
    edits.push_back(Default("OMP_NUM_THREADS", cpus));
  if (launch.spec().torch_environment() && job.here().size() > 1)
    edits.push_back(Default("OMP_NUM_THREADS", 1));
  AddWiring(launch, job, site.node, site.socket, edits);
  if (UsesShim(launch.spec())) AddOpenMpiInfo(job.info(), job.info().apps[index], edits);
  return edits;
}

Edits RankVariables(const v1::JobSpec& spec, Rank rank, size_t local_rank) {
  Edits edits = {Set("MUSTER_RANK", rank), Set("MUSTER_LOCAL_RANK", local_rank)};
  if (UsesWire(spec))
    edits.insert(edits.end(), {Set("PMI_RANK", rank), Set("MPI_LOCALRANKID", local_rank)});
  if (UsesShim(spec)) {
    edits.insert(edits.end(), {Set(local::kRankVariable, rank), Set("OMPI_COMM_WORLD_RANK", rank),
                               Set("OMPI_COMM_WORLD_LOCAL_RANK", local_rank),
                               Set("OMPI_COMM_WORLD_NODE_RANK", local_rank)});
  }
  if (IsInSlurmJob(spec))
    edits.insert(edits.end(), {Set("SLURM_PROCID", rank), Set("SLURM_LOCALID", local_rank)});
  if (spec.torch_environment())
    edits.insert(edits.end(),
                 {Set("RANK", rank), Set("ROLE_RANK", rank), Set("LOCAL_RANK", local_rank)});
  return edits;
}

}  // namespace muster::agent
