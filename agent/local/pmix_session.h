// The PMIx front end: one rank's connection, from its accepted Hello to its Finalize.
#pragma once

#include <functional>
#include <memory>

#include "agent/exchange/exchange.h"
#include "agent/local/frame_pipe.h"
#include "agent/local/job_host.h"

namespace muster::agent {

class PmixSession {
 public:
  // `on_over` must destroy the session, which must not outlive `host`.
  PmixSession(Exchange& exchange, JobHost& host, Rank rank, std::unique_ptr<FramePipe> channel,
              std::function<void()> on_over);
  ~PmixSession() { exchange_.waits().Abandon(client_); }

  void Welcome(uint64_t tag, uint32_t version);

  // The rank may then connect again, whether or not this connection has closed yet.
  bool finalized() const { return finalized_; }

 private:
  void OnFrame(Frame& frame);
  void OnClosed(const absl::Status& status);

  void Handle(uint64_t tag, const local::Finalize& request);
  void Handle(uint64_t tag, const local::AwaitResume& request);
  void Handle(uint64_t tag, const local::Abort& request);
  void Handle(uint64_t tag, const local::Commit& request);
  void Handle(uint64_t tag, local::Fence& request);
  void Handle(uint64_t tag, const local::Get& request);
  void Handle(uint64_t tag, const local::OpenJob& request);
  void Handle(uint64_t tag, local::CleanUpLater& request);
  void Handle(uint64_t tag, local::Connect& request);
  void Handle(uint64_t tag, const local::Spawn& request);
  // All the rest are the controller's.
  template <class Request>
  auto Handle(uint64_t tag, const Request& request) -> decltype(void(ToAsk(request))) {
    Ask(tag, ToAsk(request));
  }
  void Ask(uint64_t tag, wire::AskRequest request);

  // On success it is the caller's to reply. `shown` is kept while it waits.
  std::shared_ptr<Waiter> WaitForPayload(uint64_t tag, uint32_t timeout_ms,
                                         Subscription shown = nullptr);
  std::shared_ptr<Waiter> WaitInFence(uint64_t tag, const local::Fence& fence);
  void EnterFence(uint64_t tag, local::Fence& request, std::shared_ptr<Waiter> waiter);

  void Reply(uint64_t tag, const absl::Status& status, std::string_view payload = {}, Fd fd = {});
  void ReplyWithValue(uint64_t tag, const local::Get& request);

  // Calls `then` with one of this user's jobs, or answers `waiter`.
  void WithJob(const std::string& nspace, bool patient, const std::shared_ptr<Waiter>& waiter,
               std::function<void(const std::shared_ptr<JobData>&)> then);

  Exchange& exchange_;
  JobHost& host_;
  const Rank rank_;
  const ClientId client_;
  std::unique_ptr<FramePipe> channel_;
  std::function<void()> on_over_;
  Subscription events_;
  bool finalized_ = false;
};

}  // namespace muster::agent
