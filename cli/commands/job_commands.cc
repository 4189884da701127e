// The commands that act on a job.

#include <algorithm>
#include <csignal>

#include "cli/client/client.h"
#include "cli/commands/commands.h"
#include "cli/commands/job_list.h"
#include "cli/terminal/follow.h"
#include "cli/terminal/input_sender.h"
#include "common/base/posix.h"
#include "common/check.h"
#include "common/job_model.h"
#include "common/program/report.h"
#include "common/rpc/public_methods.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

absl::StatusOr<v1::Job> WaitFor(Client& client, uint64_t job_id) {
  const auto response = client.CallAbout(rpc::kWait, job_id, absl::InfiniteDuration());
  if (!response.ok()) return response.status();
  return response->job();
}

// Silence would look as if the job had printed nothing.
absl::Status ShowKeptOutput(Client& client, uint64_t job_id, bool follow) {
  const auto response = client.CallAbout(rpc::kGet, job_id, absl::InfiniteDuration());
  if (!response.ok()) return response.status();
  if (response->job().attached() && IsFinished(response->job()))
    Remark(
        Cat("the output of job ", job_id, " went to the command that ran it, and is not stored"));
  return ShowOutput(client, job_id, follow);
}

}  // namespace

int Wait(const ConnectionFlags& flags, const std::vector<uint64_t>& job_ids) {
  int first_failure = 0;
  const int served = ForEachJob(flags, job_ids, [&](Client& client, uint64_t id) {
    absl::StatusOr<v1::Job> job = WaitFor(client, id);
    if (!job.ok()) return job.status();
    if (job_ids.size() > 1)
      job->mutable_result()->set_message(Cat("job ", id, ": ", job->result().message()));
    const int status = ExitStatusOf(*job);
    if (first_failure == 0) first_failure = status;
    return absl::OkStatus();
  });
  return first_failure != 0 ? first_failure : served;
}

int Attach(const ConnectionFlags& flags, uint64_t job_id, bool with_stdin) {
  const auto client = Client::Connect(flags);
  if (!client.ok()) return ExitStatusOf(client.status());
  std::optional<InputSender> input;
  if (with_stdin) {
    // A write of nothing tells where an earlier sender has stopped.
    const auto reached = (*client)->CallAbout(rpc::kWriteStdin, job_id, absl::InfiniteDuration());
    if (!reached.ok()) return ExitStatusOf(reached.status());
    input.emplace(**client, job_id, reached->offset());
  }
  const absl::Status shown = ShowKeptOutput(**client, job_id, /*follow=*/true);
  if (!shown.ok()) return ExitStatusOf(shown);
  const absl::StatusOr<v1::Job> job = WaitFor(**client, job_id);
  return job.ok() ? ExitStatusOf(*job) : ExitStatusOf(job.status());
}

absl::Status Logs(const ConnectionFlags& flags, uint64_t job_id, bool follow) {
  const auto client = Client::Connect(flags);
  MUSTER_RETURN_IF_ERROR(client.ok() ? ShowKeptOutput(**client, job_id, follow) : client.status());
  // A job that could not start has no output, which would look as if all were well.
  const v1::JobResult result =
      (*client)->CallAbout(rpc::kGet, job_id).value_or(v1::GetResponse()).job().result();
  if (result.cause() == v1::JobResult::CAUSE_LAUNCH_FAILED) Remark(result.message());
  return absl::OkStatus();
}

int Kill(const ConnectionFlags& flags, std::vector<uint64_t> job_ids, const std::string& signal) {
  const absl::StatusOr<int> number = signal.empty() ? SIGTERM : spec::ReadSignal(signal);
  if (!number.ok()) return ExitStatusOf(number.status());
  // The latest first, or the slots that one job frees would start the next just before its end.
  std::ranges::sort(job_ids, std::greater());
  return ForEachJob(flags, job_ids, [&](Client& client, uint64_t id) {
    v1::SignalRequest request;
    request.set_job_id(id);
    request.set_signal(*number);
    request.set_end_job(signal.empty() || *number == SIGKILL);
    request.set_request_id(RandomHex(16));
    return client.Call(rpc::kSignal, request).status();
  });
}

int Release(const ConnectionFlags& flags, const std::vector<uint64_t>& job_ids) {
  return ForEachJob(flags, job_ids, [](Client& client, uint64_t id) {
    return client.CallAbout(rpc::kRelease, id).status();
  });
}

int Remove(const ConnectionFlags& flags, const std::vector<uint64_t>& job_ids) {
  return ForEachJob(flags, job_ids, [](Client& client, uint64_t id) {
    return client.CallAbout(rpc::kRemove, id).status();
  });
}

absl::Status SetConnected(const ConnectionFlags& flags, const std::vector<uint64_t>& job_ids,
                          bool connected) {
  const auto call = [&]<class Request, class Response>(rpc::Method<Request, Response> method) {
    Request request;
    request.mutable_job_ids()->Add(job_ids.begin(), job_ids.end());
    return Client::CallOnce(flags, method, request).status();
  };
  return connected ? call(rpc::kConnect) : call(rpc::kDisconnect);
}

}  // namespace muster::cli
