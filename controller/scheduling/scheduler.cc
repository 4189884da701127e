#include "controller/scheduling/scheduler.h"

#include <absl/strings/str_join.h>

#include "common/check.h"
#include "common/log.h"

namespace muster::controller {
namespace {

// Long enough for the ranks of a job that is ending to be gone, grace and all. Slots that are not
// free by then may be held by the very rank that waits for them.
constexpr absl::Duration kUrgentJobPatience = absl::Seconds(10);

std::string ExplainDependencies(const wire::JobRecord& record) {
  constexpr int kMaxShown = 8;
  const auto& ids = record.awaited();
  return Cat("it comes after ", ids.size() == 1 ? "job " : "jobs ",
             absl::StrJoin(ids.begin(), ids.begin() + std::min(ids.size(), kMaxShown), ", "),
             ids.size() > kMaxShown ? Cat(" and ", ids.size() - kMaxShown, " more") : "");
}

}  // namespace

Scheduler::Scheduler(Executor& executor, NodeTable& nodes, JobStore& job_store, JobTable& jobs,
                     Arrays& arrays, Ledger& ledger, Options options)
    : executor_(executor),
      resources_(nodes.resources()),
      job_store_(job_store),
      jobs_(jobs),
      arrays_(arrays),
      ledger_(ledger),
      defaults_(std::move(options.policy)),
      start_agent_(std::move(options.start_agent)),
      pools_(std::move(options.pools), resources_, defaults_),
      subscriptions_{
          nodes.changed.Add([this] { NoteNodesChanged(); }),
          jobs.resources_freed.Add(std::bind_front(&Scheduler::PassSoon, this)),
          jobs.On(Milestone::kFailed,
                  [this](const Job& job) { Dequeue(job.allocation(), job.id()); }),
          jobs.On(Milestone::kUpdated, std::bind_front(&Scheduler::Refresh, this)),
          jobs.On(Milestone::kUpdatedByCaller,
                  [this](const Job& job) {
                    for (const Job* each : jobs_.FamilyOf(job.id())) Refresh(*each);
                  }),
          jobs.On(Milestone::kRetried, std::bind_front(&Scheduler::Enqueue, this)),
          jobs.On(Milestone::kAttemptOver, [this](const Job& job) { lanes_.erase(job.id()); }),
          jobs.On(Milestone::kAccepted,
                  [this](const Job& job) { job.restored() ? Enqueue(job) : Refresh(job); })} {
  nodes.is_of_autoscaler = std::bind_front(&Pools::Has, &pools_);
}

void Scheduler::SetRules(Rules rules) {
  rules_ = std::move(rules);
  ledger_.set_half_life(rules_.half_life);
  PassSoon({});
}

// The user's limits have been applied to the allocation as a whole.
Situation Scheduler::SituationIn(JobId allocation, const Queue& queue) const {
  static const Rules* const no_rules = new Rules;
  static const ResourceTable* const no_nodes = new ResourceTable;
  const ResourceTable* table = resources_.Within(allocation);
  return {queue, table != nullptr ? *table : *no_nodes, allocation == JobId{} ? rules_ : *no_rules,
          ledger_.past(), executor_.Now()};
}

const Queue& Scheduler::QueueIn(JobId allocation) const {
  static const Queue* const none = new Queue;
  const auto lane = lanes_.find(allocation);
  return lane == lanes_.end() ? *none : lane->second.queue;
}

// The way in.

// A job that can start at once is stored only once.
Decision Scheduler::DecideOnArrival(const wire::JobRecord& record, const v1::JobSpec& spec) const {
  const JobId allocation{record.job().allocation_id()};
  const Situation situation = SituationIn(allocation, QueueIn(allocation));
  const QueuedJob job = AsQueued(record, spec, jobs_, situation.now);
  const bool others_arrive = lanes_.contains(allocation) && lanes_.at(allocation).arriving > 0;
  const bool may_start = !spec.start_held() && record.awaited().empty() && !spec.has_array() &&
                         situation.queue.MayJump(job) && (!others_arrive || job.eager());
  Decision decision = Fit(job, situation.resources, defaults_).Decide(/*behind_others=*/!may_start);
  if (decision.assignment &&
      FindExcess(situation.rules.For(job.user), situation.resources.LoadOf(job.user),
                 AddedBy(job, *decision.assignment, situation.resources))) {
    decision.assignment.reset();
    decision.admission = Admission::kWaitInTurn;
  }
  return decision;
}

// An urgent job cannot wait as long as a new node takes, and --wait-for-nodes is a limit of its
// own.
absl::Status Scheduler::MayWaitForPool(const QueuedJob& job, JobId allocation,
                                       const absl::Status& obstacle) {
  const bool may_wait = !pools().empty() && allocation == JobId{} && !job.urgent() &&
                        FromProto(job.request.wait_for_nodes()) == absl::ZeroDuration();
  return may_wait ? pools_.CheckFit(job) : obstacle;
}

void Scheduler::Submit(wire::JobRecord record, v1::JobSpec spec, const Reply<JobId>& done) {
  if (const absl::Status status = requests().Fill(spec, record); !status.ok()) return done(status);
  const std::string user = record.job().user();
  const JobId allocation{record.job().allocation_id()};
  Decision decision = DecideOnArrival(record, spec);
  const bool waits_for_nodes =
      FromProto(record.request().wait_for_nodes()) > absl::ZeroDuration() &&
      !absl::IsInvalidArgument(decision.obstacle);
  if (decision.admission == Admission::kNever && !waits_for_nodes) {
    const absl::Status status = MayWaitForPool(AsQueued(record, spec, jobs_, executor_.Now()),
                                               allocation, decision.obstacle);
    if (!status.ok()) return done(status);
  }
  const uint32_t allowed = allocation == JobId{} ? rules_.For(user).max_queued_jobs() : 0;
  const size_t most =
      std::min<size_t>(allowed == 0 ? SIZE_MAX : allowed, Queue::kMaxQueuedJobsOfUser);
  if (const size_t queued = QueueIn(allocation).CountOfUser(user);
      !decision.assignment && queued >= most) {
    return done(absl::ResourceExhaustedError(Cat("the queue is full for ", user, ", who has ",
                                                 Count(queued, "job"),
                                                 " in it; an --array counts as one")));
  }
  if (decision.resolved) *record.mutable_request() = *std::move(decision.resolved);

  const Job& job =
      jobs_.Add(std::move(record), std::make_shared<const v1::JobSpec>(std::move(spec)));
  decision.job = job.id();
  const bool waits = !decision.assignment;
  if (waits) Enqueue(job);
  if (waits) ++lanes_[allocation].arriving;
  Act(decision);
  jobs_.Apply(job, event::Submit{},
              [=, this, id = job.id(), size = job.summary().size()](const absl::Status& status) {
                if (waits && lanes_.contains(allocation)) --lanes_.at(allocation).arriving;
                if (!status.ok()) {
                  Dequeue(allocation, id);
                  return done(status);
                }
                log::Info("job ", Number(id), " accepted for ", user, ", with ",
                          Count(size, "rank"));
                // At once, since it may pass those ahead, and the answer says whether it waits.
                if (waits) Work();
                done(id);
              });
}

absl::StatusOr<Assignment> Scheduler::Plan(const v1::JobSpec& spec, const std::string& user) const {
  wire::JobRecord record;
  record.mutable_job()->set_user(user);
  MUSTER_RETURN_IF_ERROR(requests().Fill(spec, record));
  const QueuedJob job = AsQueued(record, spec, jobs_, executor_.Now());
  return Fit(job, *resources_.Within(JobId{spec.allocation_id()}), defaults_).Plan();
}

Admission Scheduler::Reconsider(const Job& job, const wire::PlacementRequest& request) const {
  const QueuedJob queued{.user = job.summary().user(), .request = request};
  return Fit(queued, SituationIn(job.allocation(), QueueIn(job.allocation())).resources, defaults_)
      .Decide(/*behind_others=*/false)
      .admission;
}

void Scheduler::Requeue(const Job& job, const wire::PlacementRequest& request) {
  jobs_.Apply(job, event::Requeue{request});
  Enqueue(job);
}

absl::Status Scheduler::MayGrow(const Job& job, int64_t slots) const {
  const Situation situation = SituationIn(job.allocation(), QueueIn(job.allocation()));
  const std::string& user = job.summary().user();
  if (!situation.queue.MayJump({.user = user, .nested = true}))
    return absl::ResourceExhaustedError("the jobs of other users are waiting for slots");
  UserLoad load{.amounts = situation.resources.LoadOf(user).amounts};
  const std::optional<Excess> excess = FindExcess(situation.rules.For(user), load, {slots});
  return excess ? absl::ResourceExhaustedError(Cat("the policy gives ", user, " ", excess->limit))
                : absl::OkStatus();
}

// The queues.

bool Scheduler::IsReady(const Job& job) const {
  return job.accepted() && !RulingRecordOf(job.record(), jobs_).job().held() &&
         job.record().awaited().empty() && (!job.is_array() || arrays_.HasTaskToStart(job));
}

void Scheduler::Enqueue(const Job& job) {
  if (job.state() > State::kQueued || job.placed() || job.has_result()) return;
  const absl::Time now = executor_.Now();
  QueuedJob queued = AsQueued(job.record(), job.spec(), jobs_, now);
  const absl::Duration patience =
      std::max(queued.urgent() ? kUrgentJobPatience : absl::ZeroDuration(),
               FromProto(queued.request.wait_for_nodes()));
  if (patience > absl::ZeroDuration()) {
    // The time that the controller was away does not count.
    const bool is_new = !job.restored() && job.summary().retries() == 0;
    const absl::Time since = is_new ? FromProto(job.summary().create_time()) : now;
    deadlines_[job.id()] =
        executor_.After(since + patience - now, [this, &job] { OnPatienceOver(job); });
  }
  lanes_[job.allocation()].queue.Put(std::move(queued), IsReady(job));
  if (job.restored()) ReviewSoon(job.allocation());
  PassSoon(job.allocation());
}

void Scheduler::Refresh(const Job& job) {
  const QueuedJob* before = QueueIn(job.allocation()).Find(job.id());
  if (before != nullptr) {
    Queue& queue = lanes_.at(job.allocation()).queue;
    QueuedJob now = AsQueued(job.record(), job.spec(), jobs_, executor_.Now());
    if (Queue::KeyOf(now) != Queue::KeyOf(*before) || now.length != before->length ||
        now.has_running_tasks != before->has_running_tasks)
      queue.Put(std::move(now), false);
    queue.SetReady(job.id(), IsReady(job));
  }
  PassSoon(job.allocation());
}

void Scheduler::Dequeue(JobId allocation, JobId id) {
  deadlines_.erase(id);
  if (QueueIn(allocation).Find(id) == nullptr) return;
  lanes_.at(allocation).queue.Remove(id);
  PassSoon(allocation);
}

void Scheduler::Refuse(const Job& job, const std::string& why) {
  Dequeue(job.allocation(), job.id());
  jobs_.Apply(job, event::End{MakeResult(v1::JobResult::CAUSE_LAUNCH_FAILED, kExitInternal, why)});
}

void Scheduler::NoteNodesChanged() {
  pools_.NoteNodesChanged();
  for (const auto& [allocation, lane] : lanes_) ReviewSoon(allocation);
}

void Scheduler::NoteHostFailed(const std::string& host, const absl::Status& why) {
  const auto adds_it = [&](const v1::App& app) {
    return std::ranges::count(app.added_hosts(), host, &v1::Host::name) > 0;
  };
  for (JobId next{}; const QueuedJob* job = QueueIn({}).FindFrom(next);) {
    next = JobId{Number(job->id) + 1};
    if (std::ranges::any_of(job->request.apps(), adds_it))
      Refuse(*jobs_.Find(job->id), Cat(why.message()));
  }
}

// What callers are told.

std::string Scheduler::ExplainWait(const Job& job, const QueuedJob& queued) const {
  // The numbers cost a look at every node, for each job in a listing.
  constexpr size_t kMaxNodesLookedAt = 16'384;
  const Situation situation = SituationIn(job.allocation(), QueueIn(job.allocation()));
  if (const wire::JobRecord& ruling = RulingRecordOf(job.record(), jobs_); ruling.job().held())
    return ruling.held_by_admin()
               ? "it is held by an admin"
               : Cat("it is held until 'muster release ", IdOf(ruling.job()), "'");
  if (!job.record().awaited().empty()) return ExplainDependencies(job.record());
  if (job.is_array() && !arrays_.HasTaskToStart(job)) {
    const uint32_t most = job.spec().array().max_running();
    return job.summary().tasks().waiting() == 0 || most == 0
               ? ""
               : Cat("it runs at most ", Count(most, "task"), " at a time");
  }
  if (const std::optional<std::string>& why = situation.queue.WhyAside(job.id())) return *why;
  if (!situation.queue.IsInTurn(job.id())) return "";
  if (std::string limit = ExplainLimit(queued, situation); !limit.empty()) return limit;
  const size_t ahead = CountAhead(queued, situation);
  if (ahead * situation.resources.all().size() < kMaxNodesLookedAt)
    return Fit(queued, situation.resources, defaults_).Explain(ahead);
  return Cat("it is behind ", Count(ahead, "other job"));
}

v1::Job Scheduler::Describe(const Job& job) const {
  v1::Job described = job.summary();
  if (const QueuedJob* queued = QueueIn(job.allocation()).Find(job.id()))
    described.set_waiting_for(ExplainWait(job, *queued));
  return described;
}

std::vector<uint32_t> Scheduler::CountWantedNodes() const {
  std::vector<Pools::Waiting> waiting;
  for (JobId next{}; const QueuedJob* queued = QueueIn({}).FindFrom(next);) {
    next = JobId{Number(queued->id) + 1};
    const Job& job = *jobs_.Find(queued->id);
    if (!IsReady(job)) continue;
    const v1::TaskCounts& tasks = job.summary().tasks();
    const uint32_t most = job.spec().array().max_running();
    const uint32_t room = most == 0 ? UINT32_MAX : most - std::min(most, tasks.running());
    waiting.push_back({queued, job.is_array() ? std::min(tasks.waiting(), room) : 1});
  }
  return pools_.CountWantedNodes(waiting, rules_);
}

void Scheduler::AddExpectedStart(v1::Job& job) const {
  const JobId allocation{job.allocation_id()};
  if (!QueueIn(allocation).IsInTurn(JobId{job.id()})) return;
  const Lane& lane = lanes_.at(allocation);
  if (!lane.expected_starts)
    lane.expected_starts = ExpectStarts(SituationIn(allocation, lane.queue), defaults_);
  if (const auto start = lane.expected_starts->find(JobId{job.id()});
      start != lane.expected_starts->end())
    *job.mutable_expected_start_time() = ToProto(start->second);
}

}  // namespace muster::controller
