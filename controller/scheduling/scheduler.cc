#include "controller/scheduling/scheduler.h"

#include "common/check.h"
#include "common/log.h"
#include "controller/scheduling/host_names.h"
#include "controller/scheduling/reservations.h"
#include "controller/scheduling/validation.h"
#include "controller/store/specs.h"

namespace muster::controller {
namespace {

// Enough to recognise a command in a listing.
constexpr size_t kMaxListedCommandBytes = 4096;

// Long enough for the ranks of a job that is ending to be gone, grace and all. Slots that are not
// free by then may be held by the very rank that waits for them.
constexpr absl::Duration kUrgentJobPatience = absl::Seconds(10);

// For ssh to connect, and an agent to start.
constexpr absl::Duration kAddedHostPatience = absl::Seconds(30);

void FillSummary(const v1::JobSpec& spec, wire::JobRecord& record) {
  v1::Job& summary = *record.mutable_job();
  summary.set_name(spec.name());
  summary.set_size(SizeOf(record.request().apps()));
  summary.set_attached(spec.attached());
  summary.set_state(v1::JOB_STATE_QUEUED);
  size_t bytes = 0;
  for (const std::string& word : spec.apps(0).argv()) {
    bytes += word.size() + 1;
    if (bytes > kMaxListedCommandBytes) return summary.add_command("...");
    summary.add_command(word);
  }
}

// Lists a host for each rank, so that they sit beside those of `target`.
absl::Status PlaceBeside(const Job& target, wire::PlacementRequest& request) {
  v1::Placement& placement = *request.mutable_placement();
  request.set_oversubscribe(true);
  placement.clear_hosts();
  placement.set_map_by(v1::Placement::MAP_BY_SEQUENCE);
  for (v1::App& app : *request.mutable_apps()) {
    app.clear_hosts();
    for (const wire::Peer& node : target.record().layout().nodes()) {
      const uint64_t ranks =
          uint64_t{std::max(app.count(), 1U)} *
          (placement.beside().each_rank() ? target.nodes().at(node.name()).ranks : 1);
      if (ranks > kMaxRanksPerNode)
        return CannotFit(Cat("a node runs at most ", kMaxRanksPerNode, " ranks"));
      for (uint64_t rank = 0; rank < ranks; ++rank) app.add_hosts()->set_name(node.name());
    }
    app.set_count(app.hosts_size());
  }
  return absl::OkStatus();
}

}  // namespace

Scheduler::Scheduler(Executor& executor, NodeTable& nodes, JobTable& jobs, Options options)
    : executor_(executor),
      resources_(nodes.resources()),
      jobs_(jobs),
      policy_(std::move(options.policy)),
      start_agent_(std::move(options.start_agent)),
      subscriptions_{nodes.changed.Add([this] { NoteNodesChanged(); }),
                     jobs.slots_freed.Add([this] { ScheduleSoon(); }),
                     jobs.On(Milestone::kFailed, [this](const Job& job) { Dequeue(job.id()); }),
                     jobs.On(Milestone::kAccepted, [this](const Job& job) {
                       if (!job.restored() || job.state() != State::kQueued) return;
                       Enqueue(job, /*in_turn=*/true);
                       ExamineSoon(job.id());
                     })} {}

// The way in.

absl::Status Scheduler::StartAddedHosts(wire::PlacementRequest& request) const {
  NodeFinder finder(resources_);
  for (const v1::App& app : request.apps()) {
    for (const v1::Host& host : app.added_hosts()) {
      if (!start_agent_ || !absl::IsFailedPrecondition(finder.NodeNamed(host.name()).status()))
        continue;
      // Not UNAVAILABLE, at which a caller would try again.
      if (const absl::Status status = start_agent_(host); !status.ok())
        return absl::FailedPreconditionError(status.message());
      *request.mutable_wait_for_nodes() =
          ToProto(std::max(FromProto(request.wait_for_nodes()), kAddedHostPatience));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<wire::PlacementRequest> Scheduler::RequestFor(const v1::JobSpec& spec,
                                                             const std::string& user) const {
  wire::PlacementRequest request = RequestOf(spec);
  if (spec.placement().has_beside()) {
    const uint64_t id = spec.placement().beside().job_id();
    const Job* target = jobs_.Find(JobId{id});
    if (target == nullptr || !target->launched() || target->summary().user() != user)
      return absl::FailedPreconditionError(Cat("job ", id, " is not running"));
    MUSTER_RETURN_IF_ERROR(PlaceBeside(*target, request));
  } else {
    MUSTER_RETURN_IF_ERROR(StartAddedHosts(request));
  }
  if (request.apps(0).count() == 0) {
    const absl::StatusOr<uint64_t> size = policy_.NaturalSize(request, resources_);
    if (!size.ok()) return size.status();
    request.mutable_apps(0)->set_count(std::min<uint64_t>(*size, UINT32_MAX));
  }
  MUSTER_RETURN_IF_ERROR(ValidateSize(spec, SizeOf(request.apps())));
  return request;
}

QueuedJob Scheduler::AsQueued(const wire::JobRecord& record, const v1::JobSpec& spec) const {
  QueuedJob queued{.id = JobId{record.job().id()},
                   .user = record.job().user(),
                   .request = record.request(),
                   .parent = JobId{record.job().parent_id()},
                   .nested = spec.nested()};
  if (const Job* parent = jobs_.Find(queued.parent); parent != nullptr && parent->placed())
    queued.first_node = parent->NodeOf(parent->summary().size() - 1);
  return queued;
}

void Scheduler::Submit(wire::JobRecord record, v1::JobSpec spec, const Reply<JobId>& done) {
  const std::string user = record.job().user();
  absl::StatusOr<wire::PlacementRequest> request = RequestFor(spec, user);
  if (!request.ok()) return done(request.status());
  *record.mutable_request() = *std::move(request);
  Decision decision = policy_.Consider(AsQueued(record, spec), resources_, !queue_.lanes().empty());
  const bool waits_for_nodes =
      FromProto(record.request().wait_for_nodes()) > absl::ZeroDuration() &&
      !absl::IsInvalidArgument(decision.obstacle);
  if (decision.admission == Admission::kNever && !waits_for_nodes) return done(decision.obstacle);
  if (!decision.allocation && queue_.CountOfUser(user) >= Queue::kMaxQueuedJobsOfUser) {
    return done(absl::ResourceExhaustedError(Cat("the queue is full for ", user, ", who has ",
                                                 Queue::kMaxQueuedJobsOfUser, " jobs in it")));
  }
  if (decision.resolved) *record.mutable_request() = *std::move(decision.resolved);
  FillSummary(spec, record);

  const Job& job = jobs_.Add(std::move(record), std::move(spec));
  decision.allocation ? Place(job, *decision.allocation)
                      : Enqueue(job, decision.admission == Admission::kWaitInTurn);
  jobs_.Apply(job, event::Submit{},
              [this, id = job.id(), size = job.summary().size(), user, done](const auto& status) {
                if (!status.ok()) {
                  Dequeue(id);
                  return done(status);
                }
                log::Info("job ", Number(id), " accepted for ", user, ", with ",
                          Count(size, "rank"));
                // At once, since it may pass those ahead, and the answer says whether it waits.
                if (QueuedJob* queued = queue_.Find(id)) {
                  queued->stored = true;
                  to_examine_.push_back(id);
                  Schedule();
                }
                done(id);
              });
}

absl::StatusOr<Allocation> Scheduler::Plan(const v1::JobSpec& spec, const std::string& user) const {
  absl::StatusOr<wire::PlacementRequest> request = RequestFor(spec, user);
  if (!request.ok()) return request.status();
  return policy_.Plan(*std::move(request), resources_);
}

Admission Scheduler::Reconsider(const wire::PlacementRequest& request) const {
  return policy_.Consider({.request = request}, resources_, /*behind_others=*/false).admission;
}

void Scheduler::Requeue(const Job& job, const wire::PlacementRequest& request) {
  jobs_.Apply(job, event::Requeue{request});
  Enqueue(job, /*in_turn=*/true);
  ExamineSoon(job.id());
}

// The queue.

void Scheduler::Enqueue(const Job& job, bool in_turn) {
  QueuedJob queued = AsQueued(job.record(), job.spec());
  const absl::Duration patience =
      std::max(queued.urgent() ? kUrgentJobPatience : absl::ZeroDuration(),
               FromProto(queued.request.wait_for_nodes()));
  queued.stored = job.accepted();
  queued.patient = patience > absl::ZeroDuration();
  if (queued.patient) {
    // The time that the controller was away does not count.
    const absl::Time now = executor_.Now();
    const absl::Time since = job.restored() ? now : FromProto(job.summary().create_time());
    deadlines_[job.id()] = executor_.After(since + patience - now, [this, id = job.id()] {
      queue_.Find(id)->patient = false;
      ExamineSoon(id);
    });
  }
  queue_.Add(std::move(queued), in_turn);
}

void Scheduler::Dequeue(JobId id) {
  if (!queue_.contains(id)) return;
  queue_.Remove(id);
  deadlines_.erase(id);
  ScheduleSoon();
}

void Scheduler::NoteNodesChanged() {
  nodes_changed_ = true;
  ScheduleSoon();
}

void Scheduler::NoteHostFailed(const std::string& host, const absl::Status& why) {
  const auto adds_it = [&](const v1::App& app) {
    return std::ranges::count(app.added_hosts(), host, &v1::Host::name) > 0;
  };
  for (const JobId id : queue_.All()) {
    if (queue_.contains(id) && std::ranges::any_of(queue_.at(id).request.apps(), adds_it))
      Refuse(id, Cat(why.message()));
  }
}

v1::Job Scheduler::Describe(const Job& job) const {
  v1::Job described = job.summary();
  if (!queue_.contains(job.id())) return described;
  const QueuedJob& queued = queue_.at(job.id());
  described.set_waiting_for(policy_.Explain(queued, resources_, queue_.CountAhead(queued)));
  return described;
}

// Acting on the policy.

void Scheduler::ExamineSoon(JobId id) {
  to_examine_.push_back(id);
  ScheduleSoon();
}

void Scheduler::ScheduleSoon() {
  if (std::exchange(schedule_posted_, true)) return;
  lifetime_.Post([this] {
    schedule_posted_ = false;
    Schedule();
  });
}

// Free slots matter only to the jobs that are next in turn; other nodes may matter to any job.
void Scheduler::Schedule() {
  if (std::exchange(nodes_changed_, false)) to_examine_ = queue_.All();
  for (const JobId id : std::exchange(to_examine_, {})) {
    if (queue_.contains(id) && queue_.at(id).stored)
      Act(policy_.Consider(queue_.at(id), resources_, /*behind_others=*/true));
  }
  Policy::Pass pass;
  while (std::optional<Decision> next = policy_.Next(queue_, resources_, pass))
    Act(*std::move(next));
}

void Scheduler::Act(Decision decision) {
  QueuedJob& queued = *queue_.Find(decision.job);
  if (decision.allocation) {
    Dequeue(decision.job);
    return Place(*jobs_.Find(decision.job), *decision.allocation);
  }
  if (decision.gives_up) {
    constexpr const char* kHint =
        "; it was started within a job that may hold those slots, so try --oversubscribe";
    return Refuse(decision.job, Cat(decision.obstacle.message(), queued.nested ? kHint : ""));
  }
  if (decision.resolved) queued.request = *std::move(decision.resolved);
  queue_.SetInTurn(decision.job, decision.admission == Admission::kWaitInTurn);
}

void Scheduler::Place(const Job& job, const Allocation& allocation) {
  jobs_.Apply(job, event::Place{allocation});
  const Job* parent = jobs_.Find(JobId{job.summary().parent_id()});
  if (parent == nullptr || parent->record().reserved().empty()) return;
  const auto& reserved = parent->record().reserved();
  jobs_.Apply(*parent, SpendReservedSlots({reserved.begin(), reserved.end()}, allocation));
}

void Scheduler::Refuse(JobId id, const std::string& why) {
  Dequeue(id);
  jobs_.Apply(*jobs_.Find(id),
              event::End{MakeResult(v1::JobResult::CAUSE_LAUNCH_FAILED, kExitInternal, why)});
}

}  // namespace muster::controller
