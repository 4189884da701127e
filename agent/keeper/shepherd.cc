#include "agent/keeper/shepherd.h"

#include <sys/wait.h>

#include <algorithm>
#include <filesystem>

#include "agent/keeper/account.h"
#include "agent/keeper/children.h"
#include "agent/keeper/gateway_brief.h"
#include "common/base/posix.h"

namespace muster::keeper {
namespace {

using std::chrono::milliseconds;

// Between batches the first ranks are served, and an order to end is heard.
constexpr ptrdiff_t kRanksPerBatch = 16;

constexpr milliseconds kLinger(500);
// A process that SIGKILL has not ended by then is stuck in the kernel, or is not ours to kill.
constexpr milliseconds kSweepLimit(10'000);
// An orphan that comes to us from deeper in the tree raises no signal.
constexpr milliseconds kSweepInterval(50);
constexpr milliseconds kFirstLookForMpi(10);

void SettleDirectories(std::vector<AppPlan>& apps) {
  for (AppPlan& app : apps) {
    if (!app.directory_is_optional || Access(app.working_directory.c_str(), X_OK) == 0) continue;
    std::error_code ignored;
    app.working_directory = std::filesystem::current_path(ignored);
  }
}

uint64_t CountOutOfMemoryKills() {
  constexpr std::string_view kLabel = "\noom_kill ";
  const std::string counts = ReadFile("/proc/vmstat").value_or("");
  const size_t line = counts.find(kLabel);
  return line == std::string::npos
             ? 0
             : std::strtoull(counts.c_str() + line + kLabel.size(), nullptr, 10);
}

}  // namespace

Shepherd::Shepherd(Site site, JobFiles files, Fd keeper, Fd agent)
    : site_(std::move(site)), files_(std::move(files)) {
  keeper_.emplace(std::move(keeper), kSocketOptions);
  WidenSocket(agent.get());
  link_.socket.emplace(std::move(agent), kSocketOptions);
}

void Shepherd::Run() {
  BecomeSubreaper("shepherd");
  while (!released_ || phase_ < Phase::kGone) {
    Wait();
    if (CanStartRanks()) StartSomeRanks();
    if (launcher_ && gateway_.overdue())
      FailLaunch(
          {.rank = plan_->ranks.front().rank, .reason = "its gateway to OpenPMIx does not start"});
    if (HasPassed(look_for_mpi_at_)) LookForMpi();
    Advance();
  }
}

void Shepherd::Wait() {
  Poller poller;
  poller.OnFrames(link_.socket, [this](Frame& frame) { OnAgentFrame(frame); });
  poller.OnFrames(keeper_, [this](Frame& frame) { OnNewAgent(std::move(frame.fd)); });
  for (auto& [rank, socket] : pmi_) socket.Watch(poller);
  output_.Watch(poller);
  input_.Watch(poller);
  if (phase_ == Phase::kRunning) gateway_.Watch(poller);
  poller.OnReadable(signals_.fd(), [this] { OnSignals(); });
  poller.WakeAt(deadline_);
  poller.WakeAt(look_for_mpi_at_);
  if (CanStartRanks()) poller.WakeAt(Clock::now());
  if (phase_ == Phase::kSweeping) poller.WakeAt(Clock::now() + kSweepInterval);
  poller.Wait();
  output_.ShowUnfinishedLines();
  // Without a plan there is nothing that a later agent could resume.
  if (!keeper_ || (!link_.socket && !plan_)) released_ = true;
}

void Shepherd::EnterPhase(Phase phase, Deadline deadline) {
  phase_ = phase;
  deadline_ = deadline;
}

void Shepherd::Advance() {
  if (phase_ == Phase::kRunning && plan_ && !launcher_ && live_ranks_.empty()) {
    gateway_.Stop();
    // During an ending, a program under a wrapper that has died still gets its grace.
    EnterPhase(Phase::kLingering, deadline_.value_or(Clock::now() + kLinger));
  }
  const bool lingered = phase_ == Phase::kLingering && (!has_children_ || !output_.HasWriters());
  if (phase_ < Phase::kSweeping && (lingered || released_ || HasPassed(deadline_))) {
    launcher_.reset();
    gateway_.Stop();
    SignalRanks(SIGKILL);
    EnterPhase(Phase::kSweeping, Clock::now() + kSweepLimit);
  }
  if (phase_ == Phase::kSweeping) {
    if (has_children_) KillChildren();
    if (has_children_ && !HasPassed(deadline_)) return;
    input_.Close();
    output_.StopWaitingForWriters();
    files_.Remove();
    Announce(EncodeFrame(AllGone{}));
    EnterPhase(Phase::kGone, std::nullopt);
  }
  if (phase_ == Phase::kGone && output_.delivered()) {
    Announce(EncodeFrame(OutputEnd{}));
    EnterPhase(Phase::kDelivered, std::nullopt);
  }
}

void Shepherd::OnAgentFrame(Frame& frame) {
  Dispatch<Launch, Signal, End, StdinData, PmiReply, OutputAck, OutputRewind, AddLitter, Release,
           Restart, LetGo, Contacted, LateTopology>(
      frame, [&](auto& message) { Handle(message, frame.fd); });
}

void Shepherd::OnNewAgent(Fd link) {
  if (!plan_) {
    released_ = true;
    return;
  }
  link_.socket.emplace(std::move(link), kSocketOptions);
  link_.Send(EncodeFrame(Resume{plan_->memo}), Duplicate(segment_.get()));
  // Requests lie between the first event, which their answers need, and the exits they preceded.
  auto event = history_.begin();
  if (event != history_.end()) link_.Send(event++->frame);
  for (auto& [rank, socket] : pmi_) socket.Resend();
  while (event != history_.end()) link_.Send(event++->frame);
  output_.Resend();
}

void Shepherd::OnSignals() {
  while (const std::optional<int> signal = signals_.Next()) {
    if (*signal == SIGTERM) released_ = true;
  }
  Reap();
}

void Shepherd::Handle(Launch& launch, Fd& segment) {
  if (plan_ || launch.ranks.empty()) return;
  plan_ = std::move(launch);
  output_.set_plan(plan_->output);
  segment_ = std::move(segment);
  // The agent trusts what is in the segment, so a gateway may only read it.
  Fd readable(plan_->gateway == Gateway::kNever
                  ? -1
                  : open(PathOfFd(segment_.get()).c_str(), O_RDONLY | O_CLOEXEC));
  if (!ActFor(plan_->account)) {
    return FailLaunch({.rank = plan_->ranks.front().rank,
                       .reason = "cannot change to the job's user: " + ErrorText(errno)});
  }
  if (const std::optional<std::string> reason = files_.Create()) {
    return FailLaunch({.rank = plan_->ranks.front().rank, .reason = *reason});
  }

  SettleDirectories(plan_->apps);
  to_start_.assign(plan_->ranks.begin(), plan_->ranks.end());
  launcher_.emplace(site_, *plan_, files_);
  if (const std::optional<LaunchFailed> failure = launcher_->Prepare()) return FailLaunch(*failure);
  Announce(EncodeFrame(Prepared{files_.directory(), launcher_->needs_gateway()}));
  launched_at_ = Clock::now();
  if (plan_->watch_for_mpi && !launcher_->mpi_library().empty())
    Announce(EncodeFrame(MpiLoaded{launcher_->mpi_library()}));
  if (plan_->watch_for_mpi && launcher_->mpi_library().empty())
    look_for_mpi_at_ = launched_at_ + kFirstLookForMpi;

  if (launcher_->needs_gateway()) due_gateway_ = std::move(readable);
  if (!plan_->topology_xml.empty()) StartGateway();
}

void Shepherd::Handle(const LateTopology& topology, Fd& /*none*/) {
  if (!plan_) return;
  plan_->topology_xml = topology.xml;
  StartGateway();
}

void Shepherd::StartGateway() {
  const std::optional<Fd> segment = std::exchange(due_gateway_, std::nullopt);
  if (!segment || !launcher_) return;
  WriteTopology();
  const std::optional<std::string> reason =
      gateway_.Start(site_.gateway_path, launcher_->GatewayEnvironment(), *segment);
  if (reason) return FailLaunch({.rank = plan_->ranks.front().rank, .reason = *reason});
  has_children_ = true;
}

// Not for every job: the file costs as much as starting a rank does. If it cannot be written, hwloc
// finds the topology again in whoever wanted it.
void Shepherd::WriteTopology() {
  const std::string xml = std::exchange(plan_->topology_xml, {});
  const std::string path = files_.directory() + "/" + std::string(kTopologyFile);
  if (!xml.empty() && !WriteNewFile(path, xml, 0600)) unlink(path.c_str());
}

void Shepherd::Handle(const Contacted& news, Fd& /*none*/) {
  look_for_mpi_at_.reset();
  if (news.by_pmi && plan_ && phase_ == Phase::kRunning) WriteTopology();
}

// The longer the job has run, the less often.
void Shepherd::LookForMpi() {
  look_for_mpi_at_.reset();
  if (phase_ != Phase::kRunning) return;
  const std::string library =
      live_ranks_.empty() ? "" : LoadedMpiLibrary(live_ranks_.begin()->first);
  if (!library.empty()) return Announce(EncodeFrame(MpiLoaded{library}));
  look_for_mpi_at_ = Clock::now() + std::min<Clock::duration>((Clock::now() - launched_at_) / 3,
                                                              std::chrono::seconds(2));
}

void Shepherd::Adopt(RankProcess& process) {
  auto& [rank, pid, streams] = process;
  live_ranks_[pid] = rank;
  pids_[rank] = pid;
  has_children_ = true;
  pmi_.try_emplace(rank, link_, rank).first->second.Open(std::move(streams.pmi));
  output_.Add(rank, /*is_stderr=*/false, std::move(streams.output));
  output_.Add(rank, /*is_stderr=*/true, std::move(streams.errors));
  if (streams.input) input_.Add(std::move(streams.input));
}

void Shepherd::StartSomeRanks() {
  const auto end = to_start_.begin() + std::min(kRanksPerBatch, std::ssize(to_start_));
  const std::vector<RankPlan> ranks(std::move_iterator(to_start_.begin()), std::move_iterator(end));
  to_start_.erase(to_start_.begin(), end);
  Launcher::Batch batch = launcher_->Start(ranks, gateway_.Variables());
  for (RankProcess& process : batch.processes) Adopt(process);
  if (batch.failure) return FailLaunch(*batch.failure);
  // Only now, while the first ranks load.
  if (!out_of_memory_kills_) out_of_memory_kills_ = CountOutOfMemoryKills();
  if (!to_start_.empty()) return;
  if (!plan_->restartable) launcher_.reset();
  input_.Start();
  Started started;
  for (const auto& [rank, pid] : pids_) started.pids.push_back(pid);
  std::erase_if(history_, [](const Event& event) { return event.subject == kWholeJob; });
  Announce(EncodeFrame(started), kWholeJob);
}

void Shepherd::Handle(const Restart& request, Fd& /*none*/) {
  const auto rank = std::ranges::find(plan_->ranks, request.rank, &RankPlan::rank);
  const auto exit = std::ranges::find(history_, request.rank, &Event::subject);
  if (!launcher_ || rank == plan_->ranks.end() || exit == history_.end()) return;
  history_.erase(exit);  // It has been dealt with, and a later agent need not hear of it.
  RankPlan& again = to_start_.emplace_back(*rank);
  again.environment.push_back(
      {.name = "MUSTER_RESTART_COUNT", .value = std::to_string(request.count)});
}

void Shepherd::Handle(const LetGo& /*request*/, Fd& /*none*/) {
  if (plan_ && std::exchange(plan_->stop_on_exec, false)) SignalRanks(SIGCONT);
}

void Shepherd::FailLaunch(const LaunchFailed& failure) {
  Announce(EncodeFrame(failure));
  launcher_.reset();
  deadline_ = Clock::now();
}

void Shepherd::Handle(const End& request, Fd& /*none*/) {
  if (phase_ >= Phase::kSweeping) return;
  launcher_.reset();
  SignalRanks(request.signal);
  SignalRanks(SIGCONT);  // A stopped rank would not see the signal.
  const Clock::time_point deadline = Clock::now() + milliseconds(request.grace_ms);
  deadline_ = std::min(deadline_.value_or(deadline), deadline);
}

void Shepherd::Handle(const PmiReply& reply, Fd& /*none*/) {
  if (const auto found = pmi_.find(reply.rank); found != pmi_.end()) found->second.Answer(reply);
}

void Shepherd::Handle(const OutputRewind& request, Fd& /*none*/) {
  link_.Send(EncodeFrame(request));
  output_.Resend();
}

void Shepherd::Handle(const AddLitter& request, Fd& /*none*/) {
  for (const local::Litter& litter : request.litter) files_.Add(litter);
  if (phase_ >= Phase::kGone) files_.Remove();
}

void Shepherd::SignalRanks(int signal, RankRange ranks) {
  for (const auto& [pid, rank] : live_ranks_) {
    if (rank < ranks.begin || rank >= ranks.end) continue;
    // A rank may have left the group that it was given.
    if (getpgid(pid) != pid) kill(pid, signal);
    kill(-pid, signal);
  }
}

void Shepherd::Reap() {
  has_children_ = ReapChildren([this](pid_t pid, int wait_status) {
    if (pid == gateway_.pid()) {
      const auto cause = pids_.empty() ? LaunchFailed::Cause::kSystem : LaunchFailed::Cause::kLater;
      return FailLaunch({cause, plan_->ranks.front().rank, gateway_.NoteExit(wait_status)});
    }
    const auto found = live_ranks_.find(pid);
    if (found == live_ranks_.end()) return;
    pmi_.at(found->second).Drain();
    // A shell around the program passes its death on as a status.
    const bool killed = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) == SIGKILL
                                                 : WEXITSTATUS(wait_status) == 128 + SIGKILL;
    const bool out_of_memory =
        killed && CountOutOfMemoryKills() > out_of_memory_kills_.value_or(UINT64_MAX);
    const Rank rank = found->second;
    const bool finalized =
        gateway_.pid() != 0 && unlink(FinalizedMark(files_.directory(), rank).c_str()) == 0;
    Announce(EncodeFrame(RankExited{rank, wait_status, out_of_memory, finalized}), rank);
    live_ranks_.erase(found);
  });
}

void Shepherd::Announce(std::string frame, Rank subject) {
  link_.Send(frame);
  history_.push_back({std::move(frame), subject});
}

}  // namespace muster::keeper
