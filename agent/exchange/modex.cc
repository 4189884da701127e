#include "agent/exchange/modex.h"

#include "agent/relay/grid.h"
#include "common/text.h"

namespace muster::agent {
namespace {

using local::Patience;

bool Holds(JobData& job, Rank rank, const std::string& key) {
  return job.segment().Find({Scope::kGlobal, rank, key}) != nullptr;
}

absl::Status NoSuchKey() { return absl::NotFoundError("the rank has not committed that key"); }

}  // namespace

Modex::Target& Modex::TargetFor(const std::shared_ptr<JobData>& job, Rank rank) {
  return targets_.try_emplace({job->info().id, rank}, Target{job, rank}).first->second;
}

void Modex::DropIfUnused(TargetId id) {
  const auto found = targets_.find(id);
  if (found != targets_.end() && found->second.gets.empty() && found->second.watchers.empty()) {
    targets_.erase(found);
  }
}

void Modex::Get(const std::shared_ptr<JobData>& job, const local::Get& request,
                const std::shared_ptr<Waiter>& waiter) {
  const Rank rank = request.rank;
  if (rank >= job->info().size() && rank < kWholeJob) {
    return waiter->Answer(absl::InvalidArgumentError(Cat("the job has no rank ", rank)));
  }
  const bool remote = rank < kWholeJob && !job->here().Contains(rank);
  if (remote && job->IsLost(job->info().map.NodeOf(rank)))
    return waiter->Answer(Holds(*job, rank, request.key) ? absl::OkStatus() : NoSuchKey());
  const bool stale = remote && (request.refresh || !job->segment().IsCurrent(rank));
  const bool owed = stale && job->segment().header().collection_owed != 0;
  const bool may_ask = remote && (request.patience != Patience::kNone || owed);
  if (!(stale && may_ask) && Holds(*job, rank, request.key))
    return waiter->Answer(absl::OkStatus());
  const bool waits = request.patience == Patience::kWait && rank < kWholeJob &&
                     (remote || !job->StateOf(rank).finished());
  if (!waits && !may_ask) return waiter->Answer(NoSuchKey());

  Target& target = TargetFor(job, rank);
  target.gets.emplace(++gets_made_, Pending{request.key, waits, waiter});
  waiter->OnGivenUp([this, id = TargetId(job->info().id, rank), number = gets_made_] {
    targets_.at(id).gets.erase(number);
    DropIfUnused(id);
  });
  if (!remote) return;
  // Waiting for something newer is right only when what is here is known to be the latest.
  const bool fetch_waits = waits && !stale;
  if (!target.fetch || (target.fetch->waits && !fetch_waits)) StartFetch(target, fetch_waits);
}

void Modex::AnswerPending(Target& target, const std::function<bool(const Pending&)>& give_up) {
  for (auto get = target.gets.begin(); get != target.gets.end();) {
    const bool found = Holds(*target.job, target.rank, get->second.key);
    if (!found && !give_up(get->second)) {
      ++get;
      continue;
    }
    get->second.waiter->Answer(found ? absl::OkStatus() : NoSuchKey());
    get = target.gets.erase(get);
  }
}

void Modex::NoteProgress(const JobData& job, Rank rank) {
  const auto found = targets_.find({job.info().id, rank});
  if (found == targets_.end()) return;
  Target& target = found->second;
  const bool finished = job.StateOf(rank).finished();
  AnswerPending(target, [&](const Pending& /*get*/) { return finished; });
  std::erase_if(target.watchers, [&](const auto& entry) {
    const bool due = finished || job.VersionOf(rank) > entry.second.fetch.since();
    if (due) Serve(*target.job, entry.second);
    return due;
  });
  DropIfUnused(found->first);
}

void Modex::StartFetch(Target& target, bool waits) {
  target.fetch = {
      .id = ++fetches_made_, .waits = waits, .epoch = target.job->segment().header().epoch};
  SendFetch(target);
}

// A fetch or its answer can be lost on any hop, so it is repeated until the gets run out of time.
void Modex::SendFetch(Target& target) {
  JobData& job = *target.job;
  Outstanding& outstanding = *target.fetch;
  outstanding.resend =
      context_.executor.After(outstanding.backoff.Next(), [this, &target] { SendFetch(target); });
  wire::PeerMessage message;
  wire::Fetch& fetch = *message.mutable_fetch();
  fetch.set_id(outstanding.id);
  fetch.set_nspace(job.nspace());
  fetch.set_rank(target.rank);
  fetch.set_since(job.segment().EntryOf(target.rank).version);
  fetch.set_wait(outstanding.waits);
  const wire::Peer owner = job.PeerOf(job.info().map.NodeOf(target.rank));
  const auto sent = [this, id = TargetId(job.info().id, target.rank)](const absl::Status& status) {
    if (const auto found = targets_.find(id); !status.ok() && found != targets_.end())
      FetchAgainSoon(found->second);
  };
  context_.messenger.Send(RouteTo(job, owner), message, sent).IgnoreError();
}

void Modex::FetchAgainSoon(Target& target) {
  constexpr absl::Duration kPause = absl::Milliseconds(250);
  if (!target.fetch) return;
  target.fetch->backoff.Reset();
  target.fetch->resend = context_.executor.After(kPause, [this, &target] { SendFetch(target); });
}

void Modex::NoteLinkLost(const std::string& node) {
  for (auto& [id, target] : targets_) {
    if (target.job->info().NodeNameOf(target.rank) == node) FetchAgainSoon(target);
  }
}

void Modex::NoteNodesLost(const JobData& job) {
  for (auto target = targets_.begin(); target != targets_.end();) {
    const auto& [id, rank] = target->first;
    const bool lost = id == job.info().id && job.IsLost(job.info().map.NodeOf(rank));
    if (lost) AnswerPending(target->second, [](const Pending& /*get*/) { return true; });
    target = lost ? targets_.erase(target) : std::next(target);
  }
}

void Modex::Receive(const wire::Peer& from, const wire::Fetch& fetch) {
  // If the job does not turn up it has ended, and the asking agent hears that from the controller.
  const std::shared_ptr<Waiter> waiter =
      waits_.Open(peers_, std::nullopt, [](const absl::Status&) {});
  if (!waiter) return;
  jobs_.Await({fetch.nspace()}, /*patient=*/true, waiter,
              [this, waiter, watcher = Watcher{from, fetch}](const JobTable::Jobs& jobs) {
                waiter->Answer(absl::OkStatus());
                const Rank rank = watcher.fetch.rank();
                const std::optional<NodeId> asker = jobs[0]->FindNode(watcher.peer.name());
                if (!jobs[0]->here().Contains(rank) || (asker && jobs[0]->IsLost(*asker))) return;
                if (!watcher.fetch.wait()) return Serve(*jobs[0], watcher);
                TargetFor(jobs[0], rank).watchers.insert_or_assign(watcher.peer.name(), watcher);
                NoteProgress(*jobs[0], rank);
              });
}

void Modex::Serve(JobData& job, const Watcher& watcher) {
  wire::PeerMessage message;
  wire::Fetched& fetched = *message.mutable_fetched();
  fetched.set_id(watcher.fetch.id());
  fetched.set_nspace(job.nspace());
  fetched.set_finished(job.StateOf(watcher.fetch.rank()).finished());
  job.Export(watcher.fetch.rank(), watcher.fetch.since(), *fetched.mutable_data());
  context_.messenger.Send(RouteTo(job, watcher.peer), message, nullptr).IgnoreError();
}

void Modex::Receive(const wire::Fetched& fetched) {
  const std::shared_ptr<JobData> job = jobs_.Find(fetched.nspace());
  if (!job) return;
  const auto found = targets_.find({job->info().id, fetched.data().rank()});
  if (found == targets_.end()) return;
  Target& target = found->second;
  if (!target.fetch || target.fetch->id != fetched.id()) return;

  if (const absl::Status status = job->Import(fetched.data()); !status.ok()) {
    for (const auto& [number, get] : target.gets) get.waiter->Answer(status);
    targets_.erase(found);
    return;
  }
  // A fence that passed meanwhile may have announced data that this answer is too old for.
  const uint64_t epoch = job->segment().header().epoch;
  if (target.fetch->epoch != epoch) return StartFetch(target, /*waits=*/false);
  job->segment().EntryOf(target.rank).epoch.store(epoch, std::memory_order_release);
  AnswerPending(target, [&](const Pending& get) { return fetched.finished() || !get.waits; });
  if (!target.gets.empty()) return StartFetch(target, /*waits=*/true);
  targets_.erase(found);
}

Route Modex::RouteTo(const JobData& job, const wire::Peer& peer) const {
  const uint32_t nodes = job.info().nodes.size();
  if (nodes <= context_.options.max_direct_nodes) return {peer};
  const std::optional<NodeId> from = job.FindNode(context_.own_node);
  const std::optional<NodeId> to = job.FindNode(peer.name());
  if (!from || !to) return {peer};
  const std::optional<uint32_t> corner = Grid(nodes).Corner(Number(*from), Number(*to));
  if (!corner || job.IsLost(NodeId{*corner})) return {peer};
  return {job.PeerOf(NodeId{*corner}), peer};
}

void Modex::NoteJobRemoved(const JobData& job) {
  auto target = targets_.lower_bound({job.info().id, 0});
  for (; target != targets_.end() && target->first.first == job.info().id;
       target = targets_.erase(target)) {
    AnswerPending(target->second, [](const Pending& /*get*/) { return true; });
  }
}

}  // namespace muster::agent
