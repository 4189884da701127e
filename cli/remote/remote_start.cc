#include "cli/remote/remote_start.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include <filesystem>

#include "common/base/posix.h"
#include "common/spec/text_file.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

// One step has an agent on each node, with all of the job's CPUs, memory and GPUs there. It leaves
// them free for the user's own steps too.
Login::Options StartBySrun(std::vector<std::string> words, const wire::RemoteAgentConfig& config) {
  const std::string nodes = absl::StrJoin(
      config.remote_hosts(), ",",
      [](std::string* out, const wire::RemoteHost& remote) { *out += remote.host().name(); });
  // But Slurm gives an overlapping step too few of the GPUs that were asked for by their total.
  if (GetEnv("SLURM_GPUS").empty() || !GetEnv("SLURM_STEP_NUM_TASKS").empty())
    words.emplace_back("--overlap");
  words.insert(words.end(),
               {"--job-name=muster", Cat("--nodes=", config.remote_hosts_size()),
                Cat("--ntasks=", config.remote_hosts_size()), "--ntasks-per-node=1",
                "--nodelist=" + nodes, "--whole", "--mem=0", "--cpu-bind=none", "--mpi=none",
                "--export=ALL", "--input=all", "--unbuffered", "--kill-on-bad-exit=0", "--no-kill",
                "--wait=0", "--chdir=/", config.program(), "remote-agent"});
  // srun takes these for options, and the user has meant them for ranks.
  return {std::move(words),
          {"SLURM_CPU_BIND", "SLURM_CPUS_PER_", "SLURM_DISTRIBUTION", "SLURM_GPU_BIND",
           "SLURM_GPUS_PER_TASK", "SLURM_HINT", "SLURM_LABELIO", "SLURM_MEM_BIND", "SLURM_MEM_PER_",
           "SLURM_NTASKS_PER_", "SLURM_STDERRMODE", "SLURM_STDOUTMODE", "SLURM_TRES_BIND",
           "SLURM_TRES_PER_TASK", "SRUN_CPUS_PER_TASK", "SSH_CONNECTION"},
          /*invites_by_file=*/false,
          /*outlives_caller=*/true};
}

}  // namespace

std::string RemoteProgram() {
  const std::string named(GetEnv("MUSTER_REMOTE_PROGRAM"));
  return named.empty() ? OwnProgram() : named;
}

absl::StatusOr<std::vector<std::string>> SshWords(const SshFlags& flags) {
  constexpr int kAliveSeconds = 30;
  absl::StatusOr<std::vector<std::string>> words =
      spec::SplitCommand(Cat(flags.command.empty() ? "ssh" : flags.command, " ", flags.arguments));
  if (!words.ok() || words->empty()) return spec::Invalid("'", flags.command, "' is not a command");
  if (std::filesystem::path(words->front()).filename() != "ssh") return words;
  // Many hosts cannot ask for a password at once. The user's own options come first, and so win;
  // the user's ssh_config comes last.
  const int64_t probes = absl::ToInt64Seconds(flags.node_timeout) / kAliveSeconds + 2;
  words->insert(
      words->end(),
      {"-T", "-x", "-oBatchMode=yes", "-oRemoteCommand=none", "-oClearAllForwardings=yes",
       Cat("-oServerAliveInterval=", kAliveSeconds), Cat("-oServerAliveCountMax=", probes)});
  return words;
}

Login::Options StartInAllocation(const Allocation& allocation,
                                 const wire::RemoteAgentConfig& config) {
  std::vector<std::string> words = allocation.remote_start;
  if (allocation.system == BatchSystem::kSlurm) return StartBySrun(std::move(words), config);
  // PBS starts a task with no shell and no stdin.
  const bool is_pbs = allocation.system == BatchSystem::kPbs;
  words.insert(words.end(),
               {config.remote_hosts(0).host().name(),
                is_pbs ? config.program() : QuotedForShell(config.program()), "remote-agent"});
  return {std::move(words), {"SSH_CONNECTION"}, /*invites_by_file=*/is_pbs};
}

bool IsDroppedLogin(const std::string& said) {
  return absl::StrContains(said, "_exchange_identification") ||
         absl::StrContains(said, "MaxStartups") || absl::StrContains(said, "Connection reset by") ||
         absl::StrContains(said, "Connection closed by");
}

}  // namespace muster::cli
