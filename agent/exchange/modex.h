// Gets that the segment cannot answer yet: those that wait for a local rank to commit, and those
// whose data must be fetched from another node (direct modex).
//
// All gets for one remote rank share one fetch. A fetch either returns what the owner has now, or
// waits at the owner's agent for something newer; it is repeated until no get is left.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "agent/exchange/context.h"
#include "agent/exchange/job_table.h"
#include "agent/exchange/wait_table.h"
#include "common/backoff.h"
#include "common/base/local_protocol.h"

namespace muster::agent {

class Modex {
 public:
  Modex(const ExchangeContext& context, JobTable& jobs, WaitTable& waits)
      : context_(context), jobs_(jobs), waits_(waits), peers_(waits.NewClient()) {}

  // Answers `waiter` with OK once the value is in the job's segment.
  void Get(const std::shared_ptr<JobData>& job, const local::Get& request,
           const std::shared_ptr<Waiter>& waiter);

  // A local rank has committed or finished.
  void NoteProgress(const JobData& job, Rank rank);

  void Receive(const wire::Peer& from, const wire::Fetch& fetch);
  void Receive(const wire::Fetched& fetched);

  void NoteLinkLost(const std::string& node);
  void NoteNodesLost(const JobData& job);
  void NoteJobRemoved(const JobData& job);

 private:
  using TargetId = std::pair<JobId, Rank>;

  struct Pending {
    std::string key;
    bool waits;  // For a commit that is yet to come.
    std::shared_ptr<Waiter> waiter;
  };
  struct Watcher {
    wire::Peer peer;
    wire::Fetch fetch;
  };
  struct Outstanding {
    uint64_t id;
    bool waits;
    uint64_t epoch;  // Of the segment when it was sent.
    Backoff backoff{absl::Seconds(2), absl::Seconds(30)};
    Subscription resend;
  };
  // A rank whose data somebody is waiting for.
  struct Target {
    std::shared_ptr<JobData> job;
    Rank rank;
    std::map<uint64_t, Pending> gets;         // In the order they came.
    std::map<std::string, Watcher> watchers;  // Of a local rank, by node.
    std::optional<Outstanding> fetch;         // Of a remote rank.
  };

  Target& TargetFor(const std::shared_ptr<JobData>& job, Rank rank);
  void DropIfUnused(TargetId id);

  // Answers the gets whose value is here, and as not found those for which `give_up` holds.
  static void AnswerPending(Target& target, const std::function<bool(const Pending&)>& give_up);

  void StartFetch(Target& target, bool waits);
  void SendFetch(Target& target);
  void FetchAgainSoon(Target& target);
  void Serve(JobData& job, const Watcher& watcher);
  Route RouteTo(const JobData& job, const wire::Peer& peer) const;

  const ExchangeContext& context_;
  JobTable& jobs_;
  WaitTable& waits_;
  const ClientId peers_;  // For fetches that come before their job does.
  std::map<TargetId, Target> targets_;
  uint64_t gets_made_ = 0;
  // It begins above an earlier agent's, whose answers may still come.
  uint64_t fetches_made_ = absl::ToUnixMicros(context_.executor.Now());
};

}  // namespace muster::agent
