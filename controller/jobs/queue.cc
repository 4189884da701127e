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

// Long enough for the ranks of a job that is ending to be gone, grace and all. Slots that are not
// free by then may be held by the very rank that waits for them.
constexpr absl::Duration kSpawnPatience = absl::Seconds(10);

// Each job that is passed costs a placement whenever slots come free.
constexpr int kMaxJobsPassed = 64;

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
  job.set_attached(spec.attached());
  job.set_state(v1::JOB_STATE_QUEUED);
  size_t bytes = 0;
  for (const std::string& word : spec.apps(0).argv()) {
    bytes += word.size() + 1;
    if (bytes > kMaxListedCommandBytes) return job.add_command("...");
    job.add_command(word);
  }
}

}  // namespace

Queue::Queue(Scheduler& scheduler, Archive& archive, NodeTable& nodes, Lifecycle& lifecycle,
             Reservations& reservations, const Planner& planner)
    : scheduler_(scheduler),
      archive_(archive),
      nodes_(nodes),
      lifecycle_(lifecycle),
      reservations_(reservations),
      planner_(planner),
      subscriptions_{nodes.changed.Add([this] { NoteNodesChanged(); }),
                     lifecycle.failed.Add([this](const LiveJob& job) { lanes_.Remove(job); }),
                     lifecycle.room_made.Add([this] { ServeSoon(); })} {}

void Queue::Spawn(wire::LiveJobRecord record, const std::string& request_id, Reply<JobId> done) {
  if (const absl::Status status = Validate(record.spec(), request_id); !status.ok())
    return done(status);
  if (request_id.empty()) return Submit(std::move(record), done);
  record.set_request_key(keys::Request(record.job().user(), request_id));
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

// Open MPI cuts a namespace down to 32 bits, and does not notice if two jobs get the same.
JobId Queue::NewJobId() {
  // Open MPI 5 has 65,536 ids, and the search for a free one must stay short.
  constexpr size_t kMaxJobsKeptApart = 1 << 15;
  JobId id = archive_.NewJobId();
  while (lifecycle_.all().size() < kMaxJobsKeptApart &&
         lifecycle_.open_mpi_ids().CollidesWith(OpenMpiIds(archive_.NamespaceOf(id), id)))
    id = archive_.NewJobId();
  return id;
}

void Queue::Submit(wire::LiveJobRecord record, const Reply<JobId>& done) {
  const bool impatient = record.job().parent_id() != 0 || record.spec().nested();
  v1::JobSpec& spec = *record.mutable_spec();
  if (const absl::Status status = planner_.Settle(spec, record.job().user()); !status.ok())
    return done(status);
  // What the parent has reserved is free for its child, and for nobody else.
  LiveJob* parent = lifecycle_.Find(JobId{record.job().parent_id()});
  const Reservations::Loan loan = reservations_.Lend(parent);
  Outlook outlook = planner_.Consider(spec, parent, impatient || lanes_.empty() ? 0 : 1);
  const bool waits_for_nodes = FromProto(spec.wait_for_nodes()) > absl::ZeroDuration() &&
                               !absl::IsInvalidArgument(outlook.obstacle);
  if (outlook.admission == Admission::kNever && !waits_for_nodes) return done(outlook.obstacle);
  const std::string& user = record.job().user();
  if (!outlook.laid && lanes_.CountOfUser(user) >= kMaxQueuedJobsOfUser) {
    return done(absl::ResourceExhaustedError(
        Cat("the queue is full for ", user, ", who has ", kMaxQueuedJobsOfUser, " jobs in it")));
  }

  const JobId id = NewJobId();
  v1::Job& summary = *record.mutable_job();
  summary.set_id(Number(id));
  summary.set_nspace(archive_.NamespaceOf(id));
  *summary.mutable_create_time() = ToProto(scheduler_.Now());
  FillSummary(record.spec(), summary);
  record.set_secret(RandomHex(16));

  LiveJob& job = lifecycle_.Add(std::move(record));
  const auto stored = [this, &job, id, done](const absl::Status& status) {
    if (!status.ok()) {
      lanes_.Remove(job);
      lifecycle_.Discard(job);
      return done(status);
    }
    log::Info("job ", Number(id), " accepted for ", job.job().user(), ", with ",
              Count(job.job().size(), "rank"));
    lifecycle_.Accept(job);
    // At once, since it may pass those ahead, and the answer says whether it waits.
    if (lanes_.Has(id)) {
      to_examine_.push_back(id);
      Serve();
    }
    done(id);
  };
  // A job that can start is stored once, with its placement.
  if (outlook.laid) return lifecycle_.Start(job, *std::move(outlook.laid), stored);
  Enqueue(job, outlook.admission == Admission::kWaitInTurn);
  archive_.SaveLive(job.record, stored);
}

void Queue::Restore(wire::LiveJobRecord record) {
  LiveJob& job = lifecycle_.Add(std::move(record));
  job.restored = true;
  lifecycle_.Accept(job);
  if (job.launched) return;
  Enqueue(job, /*in_turn=*/true);
  ExamineSoon(job.id());
}

void Queue::Requeue(LiveJob& job) {
  lifecycle_.Unplace(job);
  Enqueue(job, /*in_turn=*/true);
  ExamineSoon(job.id());
}

void Queue::Enqueue(LiveJob& job, bool in_turn) {
  lanes_.Put(job, in_turn);
  const absl::Duration patience = std::max(job.impatient() ? kSpawnPatience : absl::ZeroDuration(),
                                           FromProto(job.spec().wait_for_nodes()));
  if (patience == absl::ZeroDuration()) return;
  // The time that the controller was away does not count.
  const absl::Time limit =
      (job.restored ? scheduler_.Now() : FromProto(job.job().create_time())) + patience;
  job.deadline = scheduler_.After(limit - scheduler_.Now(), [this, &job] {
    job.deadline.reset();
    ExamineSoon(job.id());
  });
}

void Queue::NoteHostFailed(const std::string& host, const absl::Status& why) {
  const auto adds_it = [&](const v1::App& app) {
    return std::ranges::count(app.added_hosts(), host, &v1::Host::name) > 0;
  };
  for (const JobId id : lanes_.All()) {
    LiveJob& job = *lifecycle_.Find(id);
    if (std::ranges::none_of(job.spec().apps(), adds_it)) continue;
    job.refusal = why;
    ExamineSoon(id);
  }
}

LiveJob* Queue::Waiting(JobId id) const {
  LiveJob* job = lanes_.Has(id) ? lifecycle_.Find(id) : nullptr;
  return job != nullptr && job->accepted ? job : nullptr;
}

void Queue::Refuse(LiveJob& job, const std::string& why) {
  lifecycle_.End(job, MakeResult(v1::JobResult::CAUSE_LAUNCH_FAILED, kExitInternal, why));
}

bool Queue::ServeOne(LiveJob& job, size_t ahead) {
  if (!job.refusal.ok()) {
    Refuse(job, Cat(job.refusal.message()));
    return false;
  }
  LiveJob* parent = lifecycle_.Find(JobId{job.job().parent_id()});
  const Reservations::Loan loan = reservations_.Lend(parent);
  // A rank's spawn may be what the jobs ahead of it are waiting to see finish.
  Outlook outlook =
      planner_.Consider(*job.record.mutable_spec(), parent, job.impatient() ? 0 : ahead);
  if (outlook.laid) {
    lanes_.Remove(job);
    lifecycle_.Start(job, *std::move(outlook.laid));
    return false;
  }
  // A cluster that reboots keeps its queue.
  const bool hopeless = outlook.admission == Admission::kNever && !outlook.fits_with_lost_nodes;
  if (!job.deadline && (hopeless || job.impatient())) {
    Refuse(job, Cat(outlook.obstacle.message(), job.spec().nested()
                                                    ? "; it was started within a job that may "
                                                      "hold those slots, so try --oversubscribe"
                                                    : ""));
    return false;
  }
  const bool in_turn = outlook.admission == Admission::kWaitInTurn;
  lanes_.Put(job, in_turn);
  return in_turn;
}

void Queue::ExamineSoon(JobId id) {
  to_examine_.push_back(id);
  ServeSoon();
}

void Queue::ServeSoon() {
  if (std::exchange(serve_posted_, true)) return;
  tasks_.Post([this] {
    serve_posted_ = false;
    Serve();
  });
}

// Free slots matter only to the heads of the lanes; other nodes may matter to any job.
void Queue::Serve() {
  if (std::exchange(nodes_changed_, false)) to_examine_ = lanes_.All();
  for (const JobId id : std::exchange(to_examine_, {})) {
    if (LiveJob* job = Waiting(id)) ServeOne(*job, /*ahead=*/1);
  }
  for (const JobId id : lanes_.In(Lanes::kImpatient)) {
    if (LiveJob* job = Waiting(id)) ServeOne(*job, /*ahead=*/0);
  }
  if (!lanes_.HeadOf(Lanes::kImpatient)) StartHeads();
}

void Queue::StartHeads() {
  std::vector<Node*> withholding;
  std::set<JobId> heads = lanes_.Heads();
  for (int passed = 0; !heads.empty() && passed <= kMaxJobsPassed;) {
    LiveJob* job = Waiting(heads.extract(heads.begin()).value());
    if (job == nullptr) break;
    const Lanes::Lane lane = Lanes::LaneFor(*job);
    if (!ServeOne(*job, /*ahead=*/0)) {
      if (const std::optional<JobId> next = lanes_.HeadOf(lane)) heads.insert(*next);
      continue;
    }
    if (lane == Lanes::kGeneral || heads.empty()) break;
    Withhold(*job, withholding);
    ++passed;
  }
  for (Node* node : withholding) node->withheld_slots = 0;
}

// On the nodes that it would have if all were idle. It can start there at the latest when the jobs
// that run now have ended, whatever passes it.
void Queue::Withhold(const LiveJob& job, std::vector<Node*>& nodes) {
  const absl::StatusOr<Laid> laid = planner_.LayOnIdleNodes(job.spec());
  if (!laid.ok()) return;
  for (int index = 0; index < laid->layout.nodes_size(); ++index) {
    nodes.push_back(nodes_.Find(laid->layout.nodes(index).name()));
    nodes.back()->withheld_slots += laid->seatings[index].slots();
  }
}

v1::Job Queue::Describe(const LiveJob& job) const {
  v1::Job described = job.job();
  if (described.state() != v1::JOB_STATE_QUEUED) return described;
  described.set_waiting_for(planner_.Lack(job.spec(), lanes_.CountAhead(job)));
  return described;
}

}  // namespace muster::controller
