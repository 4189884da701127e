#include "cli/doctor/trial.h"

#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

#include "agent/keeper/environment.h"
#include "agent/keeper/exec.h"
#include "common/base/posix.h"
#include "common/program/settings.h"
#include "common/spec/words.h"

namespace muster::cli {

absl::StatusOr<std::string> RunTrial(std::span<const v1::Host> hosts,
                                     std::vector<std::string> options,
                                     const std::vector<std::string>& command,
                                     absl::Duration patience) {
  const auto make_file = [] { return Fd(memfd_create("trial", MFD_CLOEXEC)); };
  const std::array files = {make_file(), make_file(), make_file()};
  for (const v1::Host& host : hosts) {
    WriteAll(files[0].get(),
             Cat(host.name(), " slots=1", host.user().empty() ? "" : " user=" + host.user(),
                 host.port() == 0 ? "" : Cat(" port=", host.port()), "\n"));
  }
  if (!hosts.empty()) options.insert(options.end(), {"--hostfile", "/dev/stdin"});
  options.insert(options.begin(), {OwnProgram(), "run"});
  options.insert(options.end(), {"-n", Cat(std::max<size_t>(hosts.size(), 1)), "--map-by", "node",
                                 "--bind-to", "none", "--oversubscribe", "--name", "doctor",
                                 "--wdir", "/", "--stdin", "none", "--pmi", "pmi"});
  // The user's files of parameters must not change what is printed.
  for (const char* name : {"orte_tag_output", "orte_timestamp_output", "orte_output_filename",
                           "iof_base_redirect_app_stderr_to_stdout"})
    options.insert(options.end(), {"--mca", name, ""});
  options.insert(options.end(), command.begin(), command.end());
  const keeper::ExecResult run =
      keeper::Execute({.program = options.front(),
                       .argv = options,
                       .environment = keeper::Environment::OfThisProcess().Entries(),
                       .stdio = {files[0].get(), files[1].get(), files[2].get()}});
  if (run.error != 0)
    return absl::InternalError(Cat("cannot run ", options.front(), ": ", ErrorText(run.error)));
  int status = 0;
  const absl::Time deadline = absl::Now() + patience;
  while (waitpid(run.pid, &status, WNOHANG) == 0) {
    if (absl::Now() > deadline) kill(run.pid, SIGKILL);
    absl::SleepFor(absl::Milliseconds(2));
  }
  constexpr size_t kMaxBytes = 1 << 20;
  const auto text_of = [](const Fd& file) {
    return ReadFile(PathOfFd(file.get()), kMaxBytes).value_or("");
  };
  if (status == 0) return text_of(files[1]);
  const std::string said =
      absl::StrReplaceAll(spec::Trim(text_of(files[2])), {{"muster: ", ""}, {"\n", "; "}});
  return absl::UnavailableError(
      said.empty() ? Cat("there is no answer within ", absl::FormatDuration(patience)) : said);
}

}  // namespace muster::cli
