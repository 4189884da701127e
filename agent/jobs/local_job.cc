#include "agent/jobs/local_job.h"

#include <algorithm>
#include <csignal>

#include "agent/jobs/mpich_litter.h"
#include "common/base/bell.h"
#include "common/text.h"

namespace muster::agent {
namespace {

// A hang-up is usually followed at once by the rank's exit, whose status says more. It is not when
// the MPI program ran under a script that goes on.
constexpr absl::Duration kExitWait = absl::Seconds(2);

// The ranks of most jobs exit within this of each other, and cost no report of their own.
constexpr absl::Duration kExitReportDelay = absl::Milliseconds(20);

constexpr size_t kMaxLitterBytes = 16 << 20;

// In the segment. The next agent would otherwise take the exits that follow for the cause.
constexpr std::string_view kEndingNote = "muster.ending";
struct Ending {
  int32_t signal = 0;
  std::string failure;  // A v1::JobResult, if there is one.
  bool after_finalize = false;
  static auto Fields(auto& m) { return std::tie(m.signal, m.failure, m.after_finalize); }
};

// Takes as long wherever the two differ.
bool EqualSecrets(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  volatile int difference = 0;
  for (size_t i = 0; i < a.size(); ++i) difference = difference | (a[i] ^ b[i]);
  return difference == 0;
}

// MPI_Comm_spawn tells the children of a port, and then waits at it.
bool IsChildOfMpi(const wire::LaunchJob& launch) {
  return launch.spec().pmi() != v1::PMI_NONE && launch.outline().has_origin() &&
         (std::ranges::any_of(launch.outline().apps(), IsChildOfOpenMpi) ||
          std::ranges::count(launch.outline().origin().data(), "PARENT_ROOT_PORT_NAME",
                             &wire::JobDatum::key) > 0);
}

wire::JobReport::Obstacle ObstacleOf(keeper::LaunchFailed::Cause cause) {
  using Cause = keeper::LaunchFailed::Cause;
  if (cause == Cause::kNode) return wire::JobReport::OBSTACLE_NODE;
  return cause == Cause::kNoDirectory || cause == Cause::kNotFound
             ? wire::JobReport::OBSTACLE_MISSING
             : wire::JobReport::OBSTACLE_UNSPECIFIED;
}

}  // namespace

LocalJob::LocalJob(const JobContext& context, const wire::LaunchJob& launch,
                   std::shared_ptr<JobData> data, std::unique_ptr<FramePipe> shepherd)
    : context_(context),
      data_(std::move(data)),
      secret_(launch.secret()),
      user_(launch.uid()),
      grace_(GraceOf(launch.spec())),
      max_restarts_(launch.spec().max_restarts()),
      continuous_(launch.spec().continuous()),
      allowed_exits_{launch.spec().allow_exit_statuses(), launch.spec().allow_missing_finalize()},
      awaited_by_parent_(IsChildOfMpi(launch)),
      shepherd_(std::move(shepherd)),
      hold_(launch.spec().hold()),
      output_(context.executor, launch, context.own_node,
              {.open_stream = context.open_output_stream,
               .tell_shepherd = [this](std::string frame) { shepherd_->Send(std::move(frame)); }}),
      witness_(context.executor, *data_, [this](const std::string& warning) {
        if (hold_ != v1::HOLD_UNSPECIFIED) return;
        report_.set_warning(ToText(warning));
        Report();
      }) {
  report_.set_nspace(data_->nspace());
  report_.set_phase(wire::JobReport::PHASE_STARTING);
  report_.set_signals_delivered(0);
  shepherd_->set_handlers(
      {.on_frame = std::bind_front(&LocalJob::OnShepherdFrame, this),
       .on_closed = [this](const absl::Status& /*status*/) { OnShepherdGone(); }});
  // Also to a shepherd that has it already, and then skips it.
  if (launch.spec().has_input()) Tell(keeper::StdinData{0, launch.spec().input(), /*last=*/true});
  Recall();
}

// What an earlier agent knew, and the shepherd's history does not tell.
void LocalJob::Recall() {
  data_->here().ForEach([&](Rank rank) {
    const RankState state = data_->StateOf(rank);
    if (state.joined && !std::exchange(contacted_, true)) witness_.NoteInit(rank);
    if ((state.open_protocols & static_cast<uint8_t>(Protocol::kPmi)) != 0) uses_pmi_ = true;
  });
  const segment::Record* note = data_->segment().Find({Scope::kAgent, kWholeJob, kEndingNote});
  const std::optional<Ending> ending =
      note == nullptr ? std::nullopt : Decode<Ending>(note->value());
  if (!ending) return;
  if (!ending->failure.empty()) report_.mutable_failure()->ParseFromString(ending->failure);
  report_.set_failed_after_finalize(ending->after_finalize);
  ending_ = true;
  End(ending->signal);
}

void LocalJob::OnShepherdFrame(Frame& frame) {
  Dispatch<keeper::Output, keeper::PmiData, keeper::RankExited, keeper::StdinTaken,
           keeper::Prepared, keeper::Started, keeper::LaunchFailed, keeper::AllGone,
           keeper::OutputEnd, keeper::OutputRewind, keeper::MpiLoaded, keeper::MpiApart,
           keeper::Remark, keeper::Waiting, keeper::SignalsDelivered, keeper::GraceOver,
           keeper::CanSpill>(frame, [this](const auto& event) { Handle(event); });
}

void LocalJob::OnShepherdGone() {
  if (report_.phase() == wire::JobReport::PHASE_DELIVERED) return;
  v1::JobResult failure =
      MakeResult(v1::JobResult::CAUSE_INTERNAL, kExitInternal,
                 Cat("the process that kept the job's ranks on ", context_.own_node, " has died"));
  failure.set_node(context_.own_node);
  EndWith(failure);
  Enter(wire::JobReport::PHASE_DELIVERED);
}

void LocalJob::Handle(const keeper::Prepared& event) {
  job_directory_ = event.job_directory;
  behind_gateway_ = event.behind_gateway;
  if (behind_gateway_) ProvideTopology();
}

void LocalJob::Handle(const keeper::MpiLoaded& event) {
  witness_.NoteMpiLoaded(event.library);
  ProvideTopology();  // While the ranks still load.
}

void LocalJob::Handle(const keeper::MpiApart& event) {
  if (!contacted_) EndWith(On(event.rank).OnInitApart(event.library));
}

void LocalJob::Handle(const keeper::SignalsDelivered& event) {
  if (event.sequence <= report_.signals_delivered()) return;
  report_.set_signals_delivered(event.sequence);
  Report();
}

Verdicts LocalJob::On(Rank rank) const {
  const JobInfo& info = data_->info();
  return {rank, context_.own_node,
          info.apps.size() > 1 ? info.apps[info.AppIndexOf(rank)].argv.front() : ""};
}

void LocalJob::Remark(const std::string& text) {
  report_.add_remarks(ToText(text));
  Report();
}

void LocalJob::ProvideTopology() {
  if (data_->segment().Find({Scope::kLocal, kWholeJob, kTopologyKey}) != nullptr) return;
  const std::string& xml = context_.topology_xml();
  if (!xml.empty())
    data_->segment().Append(Scope::kLocal, kWholeJob, kTopologyKey, xml).IgnoreError();
  Tell(keeper::LateTopology{xml});
}

void LocalJob::Handle(const keeper::Started& event) {
  report_.mutable_pids()->Assign(event.pids.begin(), event.pids.end());
  witness_.NoteStarted();
  Enter(wire::JobReport::PHASE_RUNNING);
}

void LocalJob::Handle(const keeper::AllGone& /*event*/) {
  if (!report_.has_failure() || report_.failure().cause() != v1::JobResult::CAUSE_RANK_DESERTED)
    witness_.NoteAllGone();
  *report_.mutable_endings() = endings_.Describe();
  if (const RankSet ranks = endings_.CutShort(); !ranks.empty()) {
    Remark(Cat(ranks.size() == 1 ? "rank " : "ranks ", ranks.ToString(), " on ", context_.own_node,
               " did not end within the grace of ", absl::FormatDuration(grace_),
               ", and had to be killed"));
  }
  Enter(wire::JobReport::PHASE_GONE);
}

void LocalJob::Handle(const keeper::Output& event) {
  witness_.NoteOutput(event);
  output_.Add(event);
}

wire::Inspection LocalJob::Inspect(bool with_history) const {
  wire::Inspection inspection = witness_.Inspect(hold_, behind_gateway_);
  if (!waiting_.for_output.empty()) {
    inspection.set_output_obstacle(ToText(
        Cat("the ranks on ", context_.own_node,
            " wait, because the store holds no more of their output and ", waiting_.for_output)));
  }
  if (!waiting_.for_descendants.empty()) {
    inspection.set_awaited_descendants(ToText(
        Cat("on ", context_.own_node,
            ", the job waits for what its ranks have left running: ", waiting_.for_descendants)));
  }
  if (with_history) *inspection.mutable_history() = witness_.History();
  return inspection;
}

void LocalJob::Handle(const keeper::LaunchFailed& event) {
  if (job_directory_.empty() && !ending_) report_.set_obstacle(ObstacleOf(event.cause));
  EndWith(On(event.rank).OnLaunchFailure(event));
}

void LocalJob::Handle(const keeper::RankExited& event) {
  const Rank rank = event.rank;
  if (event.finalized_at_gateway) context_.exchange.NoteFinalize(*data_, rank, Protocol::kPmix);
  const RankState state = data_->StateOf(rank);
  const std::optional<v1::JobResult> failure = On(rank).OnExit(event, state, allowed_exits_);
  witness_.NoteExit(event);
  endings_.Note(event);
  hung_up_.erase(rank);
  // The others are about to be ended. A failed fence would only have them print errors first.
  if (ending_ || Restart(rank, failure)) return;
  if (failure && !data_->recoverable()) {
    report_.set_failed_after_finalize(state.finished());
    return EndWith(*failure);
  }
  if (failure) *report_.add_failed_ranks() = *failure;
  if (!state.joined && !left_without_joining_) left_without_joining_ = rank;
  if (!state.joined && awaited_by_parent_) NoteDesertion(rank);
  NoteUnseenWait();
  NoteExitForGood(rank);
  if (failure) Report();
}

bool LocalJob::Restart(Rank rank, const std::optional<v1::JobResult>& failure) {
  if (!continuous_ && (!failure || max_restarts_ == 0)) return false;
  const uint32_t count = data_->StateOf(rank).restarts;
  if (!continuous_ && count == max_restarts_) return false;
  if (failure && report_.warning().empty()) {
    report_.set_warning(Cat(failure->message(), ", and is started again"));
    Report();
  }
  pmi_.erase(rank);
  data_->SetState(rank, {.restarts = count});
  Restarts& restarts = restarts_[rank];
  restarts.pause = context_.executor.After(restarts.backoff.Next(), [this, rank, count] {
    data_->SetState(rank, {.restarts = count + 1});
    Tell(keeper::Restart{rank, count + 1});
  });
  return true;
}

void LocalJob::NoteExitForGood(Rank rank) {
  if (!ending_) context_.exchange.NoteExit(*data_, rank);
  exited_.Add(rank);
  *report_.mutable_exited() = ToBounds(exited_);
  if (max_restarts_ > 0 && exited_ == data_->here())
    Tell(keeper::End{.grace_ms = GraceMilliseconds(0)});
  if (report_exits_) return;
  report_exits_ = context_.executor.After(kExitReportDelay, [this] {
    report_exits_.reset();
    Report();
  });
}

void LocalJob::Handle(const keeper::PmiData& event) {
  const Rank rank = event.rank;
  const auto answer = [this, rank](uint64_t answered, std::string_view reply,
                                   std::string_view memo) {
    Tell(keeper::PmiReply{rank, answered, reply, memo});
  };
  pmi_.try_emplace(rank, context_.executor, context_.exchange, *this, rank, answer)
      .first->second.Receive(event.offset, event.bytes, event.memo);
}

void LocalJob::Handle(const keeper::StdinTaken& event) {
  wire::SessionRequest message;
  wire::StdinTaken& taken = *message.mutable_stdin_taken();
  taken.set_nspace(data_->nspace());
  taken.set_offset(event.offset);
  taken.set_closed(event.closed);
  context_.tell_controller(message);
}

void LocalJob::WriteStdin(const wire::StdinData& data) {
  Tell(keeper::StdinData{data.offset(), data.data(), data.close(), data.until_read(),
                         static_cast<uint16_t>(data.terminal().rows()),
                         static_cast<uint16_t>(data.terminal().columns())});
}

void LocalJob::Signal(const wire::SignalJob& order) {
  const RankRange ranks =
      order.has_ranks() ? RankRange{order.ranks().begin(), order.ranks().end()} : kAllRanks;
  if (!order.end_job()) return Tell(keeper::Signal{order.signal(), ranks, order.sequence()});
  if (!ending_ && order.has_result()) *report_.mutable_failure() = order.result();
  // The controller echoes our own failure back, and one SIGTERM is enough.
  if (!ending_ || order.signal() != SIGTERM) End(order.signal());
}

void LocalJob::NoteEvent(const wire::Event& event) {
  events_.Add(event);
  const Rank source = event.source().begin();
  if (!event.has_exit_status() || event.source().nspace() != data_->nspace() ||
      source >= kWholeJob || dead_.Contains(source))
    return;
  dead_.Add(source);
  data_->here().ForEach([&](Rank rank) {
    if ((data_->StateOf(rank).open_protocols & static_cast<uint8_t>(Protocol::kPmi)) != 0)
      Tell(keeper::Nudge{rank});
  });
}

void LocalJob::ResumeHeldRanks() {
  Tell(keeper::ResumeHeldRanks{});
  hold_ = v1::HOLD_UNSPECIFIED;
  for (const std::shared_ptr<Waiter>& waiter : std::exchange(held_, {}))
    waiter->Answer(absl::OkStatus());
}

void LocalJob::AwaitRelease(const std::shared_ptr<Waiter>& waiter) {
  if (!waiter) return;
  std::erase_if(held_, [](const std::shared_ptr<Waiter>& held) { return !held->open(); });
  return held_in_init() ? held_.push_back(waiter) : waiter->Answer(absl::OkStatus());
}

void LocalJob::End(int signal, std::optional<Rank> culprit) {
  if (!std::exchange(ending_, true)) {
    const Ending note{signal, report_.failure().SerializeAsString(),
                      report_.failed_after_finalize()};
    data_->segment().Append(Scope::kAgent, kWholeJob, kEndingNote, Encode(note)).IgnoreError();
  }
  witness_.NoteEnding(culprit);
  Tell(keeper::End{signal, GraceMilliseconds(signal)});
}

uint32_t LocalJob::GraceMilliseconds(int signal) const {
  return signal == SIGKILL ? 0 : std::min<int64_t>(absl::ToInt64Milliseconds(grace_), UINT32_MAX);
}

void LocalJob::EndWith(const v1::JobResult& failure) {
  if (ending_) return;
  *report_.mutable_failure() = failure;
  End(SIGTERM, failure.has_rank() ? std::optional(failure.rank()) : std::nullopt);
  Report();
}

void LocalJob::Enter(wire::JobReport::Phase phase) {
  report_.set_phase(phase);
  if (phase == wire::JobReport::PHASE_DELIVERED) *report_.mutable_history() = witness_.History();
  Report();
}

void LocalJob::Report() const {
  wire::SessionRequest message;
  *message.mutable_report() = report_;
  context_.tell_controller(message);
}

bool LocalJob::Admits(uid_t user, std::string_view secret) const {
  return user == user_ && EqualSecrets(secret, secret_);
}

std::string LocalJob::TopologyPath() const {
  return Cat(job_directory_, "/", keeper::kTopologyFile);
}

// Once for all that a fence releases.
void LocalJob::Ring(Rank rank, uint64_t verdict) {
  data_->segment().EntryOf(rank).verdict = verdict;
  if (std::exchange(tones_to_ring_, tones_to_ring_ | segment::ToneOf(rank)) != 0) return;
  lifetime_.Post([this] {
    segment::Ring(data_->segment().mutable_header(), std::exchange(tones_to_ring_, 0));
  });
}

void LocalJob::NoteInit(Rank rank, Protocol protocol) {
  // A restarted rank would wait in its init for ranks that are past theirs, and know nothing of it.
  if (max_restarts_ > 0 && !continuous_ && !data_->recoverable() && data_->info().size() > 1)
    EndWith(On(rank).OnInitWithRestarts());
  witness_.NoteInit(rank);
  if (!contacted_) ProvideTopology();
  const bool first_by_pmi = protocol == Protocol::kPmi && !std::exchange(uses_pmi_, true);
  if (!std::exchange(contacted_, true) || first_by_pmi) Tell(keeper::Contacted{first_by_pmi});
  Exchange::NoteInit(*data_, rank, protocol);
  hung_up_.erase(rank);
  if (first_by_pmi) {
    Tell(keeper::AddLitter{MpichLitter(data_->nspace(), data_->info().map.NodeOf(rank))});
  }
  NoteUnseenWait();
}

// The ranks of MPICH 5 on one node wait for each other in shared memory, and those behind a gateway
// do so within it.
void LocalJob::NoteUnseenWait() {
  if ((uses_pmi_ || (behind_gateway_ && contacted_)) && left_without_joining_)
    NoteDesertion(*left_without_joining_);
}

// After a rank that has finalized, a failed fence is the program's to deal with. One that never
// called init leaves Open MPI 4.1 waiting for ever.
bool LocalJob::NoteDesertion(Rank rank) {
  if (data_->StateOf(rank).joined) return false;
  EndWith(On(rank).OnNeverJoined());
  return true;
}

void LocalJob::NoteHangUp(Rank rank) {
  if (data_->StateOf(rank).exited || !data_->StateOf(rank).joined) return;
  hung_up_[rank] = context_.executor.After(kExitWait, [this, rank] {
    const bool may_restart = continuous_ || (max_restarts_ > 0 && data_->info().size() == 1);
    if (!data_->recoverable() && !may_restart) return EndWith(On(rank).OnHangUp());
    Tell(keeper::Signal{SIGKILL, {rank, rank + 1}});
  });
}

void LocalJob::Abort(Rank rank, int status, std::string_view message) {
  EndWith(On(rank).OnAbort(status, message));
}

void LocalJob::Fail(Rank rank, const absl::Status& status) {
  EndWith(On(rank).OnUnservable(status));
}

absl::Status LocalJob::CleanUpLater(std::vector<local::Litter> litter) {
  size_t bytes = 0;
  for (const local::Litter& item : litter) {
    if (!item.path.starts_with('/') || item.path.find_first_not_of('/') == std::string::npos ||
        item.kind > local::Litter::Kind::kSpared) {
      return absl::InvalidArgumentError("a path to clean up must be absolute, and not the root");
    }
    bytes += sizeof item + item.path.size();
  }
  if (litter_bytes_ + bytes > kMaxLitterBytes) {
    return absl::ResourceExhaustedError("too many paths are registered for cleaning up");
  }
  litter_bytes_ += bytes;
  Tell(keeper::AddLitter{std::move(litter)});
  return absl::OkStatus();
}

}  // namespace muster::agent
