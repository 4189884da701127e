// ssh in an MPIJob's pods. The command becomes a job of one process, so workers need no sshd.

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "cli/pod/pod.h"
#include "cli/pod/workers.h"
#include "common/spec/hosts.h"
#include "common/spec/words.h"

namespace muster::cli::pod {
namespace {

constexpr int kExitOfSsh = 255;  // Its own failure, as opposed to the command's.
constexpr std::string_view kOptionsWithValues = "BbcDEeFIiJLlmOoPpQRSWw";

// As a login would, it starts at home, and prefers the shell that commands are mostly written for.
constexpr const char* kLogin =
    R"(cd 2>/dev/null; [ -x /bin/bash ] && exec /bin/bash -c "$0"; exec /bin/sh -c "$0")";

// What scp and sftp ask for. Debian, Red Hat and SUSE each keep it in their own place.
constexpr const char* kSftp =
    R"(for server in /usr/lib*/openssh/sftp-server /usr/lib*/ssh/sftp-server
do [ -x $server ] && exec $server; done
echo "muster: the worker's image has no sftp-server; install it, or use scp -O" >&2; exit 127)";

struct SshCall {
  std::string host;
  std::string command;
  std::string flags;  // The letters of the options that have no value.
};

// Options may come before and after the host.
SshCall ReadSshCall(std::span<const std::string> words) {
  SshCall call;
  size_t next = 0;
  for (bool has_options = true; next < words.size(); ++next) {
    const std::string& word = words[next];
    if (has_options && word == "--") {
      has_options = false;
    } else if (has_options && word.starts_with('-')) {
      const size_t valued = word.find_first_of(kOptionsWithValues);
      call.flags += word.substr(0, valued);
      if (valued == word.size() - 1) ++next;
    } else if (call.host.empty()) {
      call.host = word.substr(word.rfind('@') + 1);
    } else {
      break;
    }
  }
  call.command = absl::StrJoin(words.subspan(std::min(next, words.size())), " ");
  if (call.host == "localhost" || call.host == "127.0.0.1") call.host = OwnNode();
  if (absl::StrContains(call.flags, 's') && call.command == "sftp") call.command = kSftp;
  return call;
}

// Open MPI's daemons start each other, and on a worker nothing says which others to wait for.
bool StartsOpenMpiDaemon(const std::string& command) {
  return absl::StrContains(command, "orted ") || absl::StrContains(command, "prted ");
}

RunArguments JobFor(const SshCall& call) {
  RunArguments arguments{.inherited = std::set<std::string>(), .quiet = true};
  v1::JobSpec& spec = arguments.spec;
  spec.set_name("ssh");
  spec.set_pmi(v1::PMI_NONE);
  spec.set_oversubscribe(true);
  spec.mutable_placement()->set_unbound(true);
  spec.mutable_placement()->add_hosts()->set_name(ToText(call.host));
  if (!absl::StrContains(call.flags, 'n')) spec.set_stdin_rank(0);

  std::string command = call.command.empty() ? "exec /bin/sh" : call.command;
  // What a job leaves in the background ends with it.
  if (StartsOpenMpiDaemon(command)) absl::StrReplaceAll({{" --daemonize", ""}}, &command);
  v1::App& app = *spec.add_apps();
  app.set_count(1);
  for (const char* word : {"/bin/sh", "-c", kLogin}) app.add_argv(word);
  app.add_argv(ToText(command));
  return arguments;
}

std::vector<std::string> WorkersNeededBy(const SshCall& call) {
  std::vector<std::string> listed = ListedWorkers();
  if (!StartsOpenMpiDaemon(call.command))
    std::erase_if(listed, [&](const auto& each) { return !spec::MayBeSameHost(each, call.host); });
  return listed;
}

int FailAsSsh(const absl::Status& status) {
  Remark(Cat("ssh: ", status.message()));
  return kExitOfSsh;
}

// A command's own failure is told by its status alone.
int ConcludeAsSsh(const v1::Job& job) {
  const v1::JobResult& result = job.result();
  if (result.cause() == v1::JobResult::CAUSE_COMPLETED ||
      result.cause() == v1::JobResult::CAUSE_RANK_EXITED)
    return result.exit_status();
  return FailAsSsh(absl::AbortedError(result.message()));
}

}  // namespace

int Ssh(std::span<const std::string> words) {
  const SshCall call = ReadSshCall(words);
  if (absl::StrContains(call.flags, 'V')) {
    Remark("this ssh is Muster's, and reaches only the workers of its MPIJob");
    return 0;
  }
  if (call.host.empty()) return FailAsSsh(spec::Invalid("usage: ssh [OPTION...] HOST [COMMAND]"));
  absl::StatusOr<Launch> launch = Launch::Prepare(JobFor(call), /*attached=*/true);
  if (!launch.ok()) return FailAsSsh(launch.status());
  const absl::Status waited = AwaitWorkers(*launch, [&] { return WorkersNeededBy(call); });
  if (!waited.ok()) return FailAsSsh(waited);
  bool refused = false;
  launch->on_refusal = [&](const absl::Status& /*status*/) { refused = true; };
  const int status = launch->Follow(ConcludeAsSsh);
  return refused ? kExitOfSsh : status;
}

}  // namespace muster::cli::pod
