// The commands that start a job or act on one.

#include <absl/strings/ascii.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/follow.h"
#include "cli/report.h"
#include "cli/run_arguments.h"
#include "common/base/posix.h"
#include "common/rpc/public_methods.h"

namespace muster::cli {
namespace {

// As the user's shell names it, since a path through a link may be the only one that nodes share.
absl::StatusOr<std::string> WorkingDirectory() {
  const std::unique_ptr<char, void (*)(void*)> name(get_current_dir_name(), std::free);
  if (name) return std::string(name.get());
  return absl::FailedPreconditionError(
      Cat("cannot find the working directory: ", ErrorText(errno)));
}

void AddEnvironment(v1::JobSpec& spec) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string_view::npos) continue;
    spec.mutable_environment()->insert(
        {ToText(text.substr(0, equals)), ToText(text.substr(equals + 1))});
  }
}

// Reads the command line of run or submit, connects, and leaves the rest to `proceed`.
int Launch(std::string_view command, std::span<const std::string> words, Client::Fallback fallback,
           int (*proceed)(Client&, v1::SpawnRequest&)) {
  const absl::StatusOr<std::string> directory = WorkingDirectory();
  if (!directory.ok()) return ExitStatusOf(directory.status());
  absl::StatusOr<RunArguments> arguments = ParseRunArguments(words, *directory);
  if (!arguments.ok()) {
    return ExitStatusOf(absl::InvalidArgumentError(
        Cat(arguments.status().message(), "; see 'muster ", command, " --help'")));
  }
  if (arguments->help) return ExitStatusOf(Print(RunUsage(command)));
  for (const std::string& warning : arguments->warnings) Remark(warning);

  const auto client = Client::Connect(arguments->connection, fallback);
  if (!client.ok()) return ExitStatusOf(client.status());
  v1::SpawnRequest request;
  *request.mutable_spec() = std::move(arguments->spec);
  AddEnvironment(*request.mutable_spec());
  if ((*client)->embedded()) {
    request.mutable_spec()->set_oversubscribe(true);
  } else {
    request.set_request_id(RandomHex(16));
  }
  return proceed(**client, request);
}

int WaitFor(Client& client, uint64_t job_id) {
  v1::WaitRequest request;
  request.set_job_id(job_id);
  const auto response = client.Call(rpc::kWait, request, absl::InfiniteDuration());
  return response.ok() ? ExitStatusOf(response->job()) : ExitStatusOf(response.status());
}

// This call also settles which of several controllers is the one that answers.
absl::Status FindThenShowOutput(Client& client, uint64_t job_id, bool follow) {
  v1::GetRequest request;
  request.set_job_id(job_id);
  const auto found = client.Call(rpc::kGet, request);
  return found.ok() ? ShowOutput(client, job_id, follow) : found.status();
}

// "15", "TERM" or "SIGTERM", in any case.
absl::StatusOr<int> ParseSignal(const std::string& text) {
  const std::string name = absl::AsciiStrToUpper(text);
  for (int signal = 1; signal < NSIG; ++signal) {
    const char* known = sigabbrev_np(signal);
    if (name == Cat(signal) || (known != nullptr && (name == known || name == Cat("SIG", known)))) {
      return signal;
    }
  }
  return absl::InvalidArgumentError(Cat("there is no signal '", text, "'"));
}

}  // namespace

int Run(std::span<const std::string> words) {
  return Launch("run", words, Client::Fallback::kEmbedded,
                [](Client& client, v1::SpawnRequest& request) {
                  request.mutable_spec()->set_attached(true);
                  request.mutable_spec()->set_stdin_rank(0);
                  return RunAttached(client, request);
                });
}

int Submit(std::span<const std::string> words) {
  return Launch("submit", words, Client::Fallback::kNone,
                [](Client& client, v1::SpawnRequest& request) {
                  const auto response = client.Call(rpc::kSpawn, request);
                  return ExitStatusOf(response.ok() ? Print(Cat(response->job().id(), "\n"))
                                                    : response.status());
                });
}

int Wait(const ConnectionFlags& flags, uint64_t job_id) {
  const auto client = Client::Connect(flags);
  return client.ok() ? WaitFor(**client, job_id) : ExitStatusOf(client.status());
}

int Attach(const ConnectionFlags& flags, uint64_t job_id) {
  const auto client = Client::Connect(flags);
  const absl::Status shown =
      client.ok() ? FindThenShowOutput(**client, job_id, /*follow=*/true) : client.status();
  return shown.ok() ? WaitFor(**client, job_id) : ExitStatusOf(shown);
}

absl::Status Logs(const ConnectionFlags& flags, uint64_t job_id, bool follow) {
  const auto client = Client::Connect(flags);
  return client.ok() ? FindThenShowOutput(**client, job_id, follow) : client.status();
}

absl::Status Kill(const ConnectionFlags& flags, uint64_t job_id, const std::string& signal) {
  const absl::StatusOr<int> number = signal.empty() ? SIGTERM : ParseSignal(signal);
  if (!number.ok()) return number.status();
  const auto client = Client::Connect(flags);
  if (!client.ok()) return client.status();
  v1::SignalRequest request;
  request.set_job_id(job_id);
  request.set_signal(*number);
  request.set_end_job(signal.empty() || *number == SIGKILL);
  return (*client)->Call(rpc::kSignal, request).status();
}

absl::Status SetConnected(const ConnectionFlags& flags, const std::vector<uint64_t>& job_ids,
                          bool connected) {
  const auto client = Client::Connect(flags);
  if (!client.ok()) return client.status();
  const auto call = [&]<class Request, class Response>(rpc::Method<Request, Response> method) {
    Request request;
    request.mutable_job_ids()->Add(job_ids.begin(), job_ids.end());
    return (*client)->Call(method, request).status();
  };
  return connected ? call(rpc::kConnect) : call(rpc::kDisconnect);
}

}  // namespace muster::cli
