#include "controller/jobs/queue.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "common/base/hash.h"
#include "common/base/posix.h"
#include "common/log.h"
#include "controller/jobs/validation.h"
#include "controller/store/keys.h"

namespace muster::controller {
namespace {

// Enough to recognise a command in a listing.
constexpr size_t kMaxListedCommandBytes = 4096;

uint64_t DigestOf(const v1::JobSpec& spec) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream out(&sink);
    out.SetSerializationDeterministic(true);  // Maps have no order otherwise.
    spec.SerializeToCodedStream(&out);
  }
  return StableHash(bytes);
}

void FillSummary(const v1::JobSpec& spec, v1::Job& job) {
  job.set_name(spec.name());
  job.set_size(SizeOf(spec));
  job.set_state(v1::JOB_STATE_QUEUED);
  size_t bytes = 0;
  for (const std::string& word : spec.apps(0).argv()) {
    bytes += word.size() + 1;
    if (bytes > kMaxListedCommandBytes) return job.add_command("...");
    job.add_command(word);
  }
}

absl::Status CannotFit(const Demand& demand, const Supply& supply) {
  return absl::FailedPreconditionError(Cat("the job cannot fit: ", Shortage(demand, supply, 0)));
}

}  // namespace

Queue::Queue(Scheduler& scheduler, Archive& archive, NodeTable& nodes, Lifecycle& lifecycle)
    : scheduler_(scheduler),
      archive_(archive),
      nodes_(nodes),
      lifecycle_(lifecycle),
      subscriptions_{nodes.changed.Add([this] { NoteNodesChanged(); }),
                     lifecycle.room_made.Add([this] { ServeSoon(/*nodes_changed=*/false); })} {}

void Queue::Spawn(const std::string& user, v1::SpawnRequest request, Reply<JobId> done) {
  if (const absl::Status status = Validate(request); !status.ok()) return done(status);
  wire::LiveJobRecord record;
  record.mutable_job()->set_user(user);
  *record.mutable_spec() = std::move(*request.mutable_spec());
  if (request.request_id().empty()) return Submit(std::move(record), done);
  record.set_request_key(keys::Request(user, request.request_id()));
  record.set_spec_digest(DigestOf(record.spec()));
  SpawnOnce(std::make_shared<wire::LiveJobRecord>(std::move(record)), std::move(done));
}

void Queue::SpawnOnce(const std::shared_ptr<wire::LiveJobRecord>& record, Reply<JobId> done) {
  const std::string key = record->request_key();
  if (const auto pending = repeats_.find(key); pending != repeats_.end()) {
    pending->second.emplace_back(
        [this, record, done = std::move(done)] { SpawnOnce(record, done); });
    return;
  }
  repeats_[key];
  const Reply<JobId> finish = [this, key, done = std::move(done)](const absl::StatusOr<JobId>& id) {
    const auto repeats = repeats_.extract(key);
    done(id);
    for (const std::function<void()>& repeat : repeats.mapped()) repeat();
  };
  archive_.FindRequest(key, [this, record, finish](const auto& earlier) {
    if (!earlier.ok()) return finish(earlier.status());
    if (earlier->empty()) return Submit(std::move(*record), finish);
    const JobId id{earlier->front().job_id()};
    if (earlier->front().spec_digest() == record->spec_digest()) return finish(id);
    finish(absl::AlreadyExistsError(
        Cat("that request id was used for job ", Number(id), ", which is a different job")));
  });
}

absl::Status Queue::CheckAdmissible(const v1::JobSpec& spec, const Supply& supply) const {
  const Demand demand{SizeOf(spec), spec.oversubscribe()};
  if (demand.ranks == 0) {
    return absl::FailedPreconditionError(
        "the job asks for a rank in every slot, and no node is taking jobs");
  }
  const Admission admission = AdmitNewcomer(demand, supply);
  if (admission == Admission::kNever && FromProto(spec.wait_for_nodes()) == absl::ZeroDuration()) {
    return CannotFit(demand, supply);
  }
  if (admission != Admission::kStart && queued_.size() >= kMaxQueuedJobs) {
    return absl::ResourceExhaustedError(Cat("the queue is full, with ", queued_.size(), " jobs"));
  }
  return absl::OkStatus();
}

void Queue::Submit(wire::LiveJobRecord record, const Reply<JobId>& done) {
  const Supply supply = nodes_.supply();
  v1::App& first_app = *record.mutable_spec()->mutable_apps(0);
  if (first_app.count() == 0) first_app.set_count(supply.open_slots);
  if (const absl::Status status = CheckAdmissible(record.spec(), supply); !status.ok()) {
    return done(status);
  }
  const JobId id = archive_.NewJobId();
  v1::Job& summary = *record.mutable_job();
  summary.set_id(Number(id));
  summary.set_nspace(archive_.NamespaceOf(id));
  *summary.mutable_create_time() = ToProto(scheduler_.Now());
  FillSummary(record.spec(), summary);
  record.set_secret(RandomHex(16));

  LiveJob& job = lifecycle_.Add(std::move(record));
  const auto stored = [this, &job, id, done](const absl::Status& status) {
    if (!status.ok()) {
      lifecycle_.Discard(job);
      return done(status);
    }
    log::Info("job ", Number(id), " accepted for ", job.job().user(), ", with ",
              Count(job.job().size(), "rank"));
    lifecycle_.Accept(job);
    if (queued_.contains(id)) NoteNodesChanged();  // They may have, while it was being stored.
    done(id);
  };
  // A job that can start is stored once, with its placement.
  if (AdmitNewcomer(job.demand(), supply) == Admission::kStart) {
    return lifecycle_.Start(job, Lay(job.demand(), supply), stored);
  }
  Enqueue(job);
  archive_.SaveLive(job.record, stored);
}

void Queue::Restore(wire::LiveJobRecord record) {
  LiveJob& job = lifecycle_.Add(std::move(record));
  lifecycle_.Accept(job);
  if (!job.launched) Enqueue(job);
}

void Queue::Enqueue(LiveJob& job) {
  queued_.insert(job.id());
  const absl::Time limit =
      FromProto(job.job().create_time()) + FromProto(job.spec().wait_for_nodes());
  job.deadline = scheduler_.After(limit - scheduler_.Now(), [this, &job] {
    job.deadline.reset();
    NoteNodesChanged();
  });
}

LiveJob* Queue::StillQueued(JobId id) const {
  LiveJob* job = lifecycle_.Find(id);
  return job != nullptr && job->job().state() == v1::JOB_STATE_QUEUED ? job : nullptr;
}

size_t Queue::CountAhead(JobId behind, const Supply& supply, size_t enough) const {
  size_t ahead = 0;
  for (auto id = queued_.begin(); id != queued_.end() && *id < behind && ahead < enough; ++id) {
    const LiveJob* job = StillQueued(*id);
    if (job != nullptr && Admit(job->demand(), supply, 1) == Admission::kWaitInTurn) ++ahead;
  }
  return ahead;
}

Admission Queue::AdmitNewcomer(const Demand& demand, const Supply& supply) const {
  return Admit(demand, supply, CountAhead(JobId{UINT64_MAX}, supply, /*enough=*/1));
}

void Queue::ServeSoon(bool nodes_changed) {
  nodes_changed_ = nodes_changed_ || nodes_changed;
  if (!std::exchange(serve_posted_, true)) tasks_.Post([this] { Serve(); });
}

void Queue::Serve() {
  serve_posted_ = false;
  // Free slots matter only to the head of the queue; other nodes may matter to any job in it.
  const bool whole_queue = std::exchange(nodes_changed_, false);
  if (queued_.empty()) return;
  Supply supply = nodes_.supply();
  size_t ahead = 0;
  for (auto next = queued_.begin(); next != queued_.end() && (ahead == 0 || whole_queue);) {
    LiveJob* job = StillQueued(*next);
    if (job == nullptr) {
      next = queued_.erase(next);
      continue;
    }
    if (!job->accepted) return;
    const Admission admission = Admit(job->demand(), supply, ahead);
    if (admission == Admission::kStart) {
      lifecycle_.Start(*job, Lay(job->demand(), supply));
      supply = nodes_.supply();
    } else if (admission == Admission::kNever && !job->deadline) {
      lifecycle_.End(*job, MakeResult(v1::JobResult::CAUSE_LAUNCH_FAILED, kExitInternal,
                                      Cat(CannotFit(job->demand(), supply).message())));
    } else {
      if (admission == Admission::kWaitInTurn) ++ahead;
      ++next;
    }
  }
}

wire::Layout Queue::Lay(const Demand& demand, const Supply& supply) const {
  std::vector<const Node*> open;
  std::vector<Offer> offers;
  for (const auto& [name, node] : nodes_.all()) {
    if (!node.is_open()) continue;
    open.push_back(&node);
    offers.push_back({node.record.slots(), node.free_slots()});
  }
  const std::vector<uint32_t> ranks = Place(demand.ranks, offers);
  wire::Layout layout;
  RankMap map;
  for (size_t index = 0; index < open.size(); ++index) {
    if (ranks[index] == 0) continue;
    map.Append(NodeId{static_cast<uint32_t>(layout.nodes_size())}, ranks[index]);
    *layout.add_nodes() = open[index]->record.peer();
  }
  StoreMap(map, layout);
  layout.set_universe_size(std::max(demand.ranks, supply.free_slots));
  return layout;
}

v1::Job Queue::Describe(const LiveJob& job) const {
  v1::Job described = job.job();
  if (described.state() != v1::JOB_STATE_QUEUED) return described;
  const Supply supply = nodes_.supply();
  described.set_waiting_for(
      Shortage(job.demand(), supply, CountAhead(job.id(), supply, kMaxQueuedJobs)));
  return described;
}

}  // namespace muster::controller
