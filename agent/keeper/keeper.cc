#include "agent/keeper/keeper.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <set>

#include "agent/keeper/children.h"
#include "agent/keeper/shepherd_process.h"
#include "common/base/posix.h"
#include "common/base/unix_socket.h"

namespace muster::keeper {

Keeper::Keeper(Options options)
    : options_(std::move(options)), instance_(ReadFile(options_.heirloom).value_or("")) {
  if (unlink(options_.heirloom.c_str()) != 0 || instance_.empty()) instance_ = RandomHex(16);
  if (std::optional<FdPair> pipe = MakePipe()) spare_notices_ = *std::move(pipe);
  SetNonBlocking(spare_notices_.first.get());
  if (options_.agent) Greet(std::move(options_.agent));
}

void Keeper::Run() {
  BecomeSubreaper("keeper");
  JobFiles::SweepAbandoned();
  if (options_.site.clears_shared_memory) JobFiles::ClearSharedMemory();
  while (!stopping_ || !jobs_.empty() || !spares_.empty()) {
    DismissSpares();
    const bool had_agent = agent_.has_value();
    Wait();
    if (had_agent && !agent_) give_up_at_ = Clock::now() + options_.grace;
    if (agent_) continue;
    if (options_.stays && !leaving_) {
      if (HasPassed(give_up_at_)) EndJobs();
    } else if (jobs_.empty() || HasPassed(give_up_at_)) {
      if (give_up_at_ || leaving_) Stop();
    }
  }
}

void Keeper::Wait() {
  Poller poller;
  poller.OnReadable(spare_notices_.first.get(), [this] { TakeSpares(); });
  for (const auto& [pid, spare] : spares_) {
    if (spare.control) poller.WakeAt(spare.dismiss_at);
  }
  poller.OnFrames(agent_, [this](Frame& frame) { OnAgentFrame(frame); });
  if (HasPassed(accept_again_at_)) accept_again_at_.reset();
  if (options_.listener && !accept_again_at_) {
    poller.OnReadable(options_.listener.get(), [this] { AcceptAgent(); });
    for (const Fd& each : options_.probed)
      poller.OnReadable(each.get(), [this, &each] { Accept(each); });
  }
  poller.WakeAt(accept_again_at_);
  poller.OnReadable(signals_.fd(), [this] { OnSignals(); });
  poller.WakeAt(give_up_at_);
  poller.Wait();
}

void Keeper::OnAgentFrame(Frame& frame) {
  if (frame.type == static_cast<uint16_t>(Type::kLink) && frame.fd && !stopping_)
    return AssignShepherd(std::move(frame.fd));
  Dispatch<Hold>(frame, [&](const Hold& hold) {
    segments_.erase(hold.nspace);
    if (frame.fd) segments_.try_emplace(hold.nspace, hold, std::move(frame.fd));
  });
}

Fd Keeper::Accept(const Fd& listener) {
  Fd connection(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  // For lack of descriptors, say. The listener stays readable meanwhile.
  if (!connection) accept_again_at_ = Clock::now() + std::chrono::milliseconds(100);
  return connection;
}

// Agents hold a lock on the run directory, so a new one means that the last has gone.
void Keeper::AcceptAgent() {
  Fd agent = Accept(options_.listener);
  if (!agent) return;
  const std::optional<uid_t> user = PeerUser(agent.get());
  if (user && (user == geteuid() || user == 0 || user == options_.agents_user))
    Greet(std::move(agent));
}

void Keeper::Greet(Fd agent) {
  give_up_at_.reset();
  std::vector<Fd> links;
  for (auto& [pid, job] : jobs_) {
    std::optional<FdPair> link = MakeSocketPair();
    if (!link || !job.control) continue;
    job.control->Send(EncodeFrame(Link{}), std::move(link->first));
    links.push_back(std::move(link->second));
  }
  agent_.emplace(std::move(agent), kSocketOptions);
  agent_->Send(
      EncodeFrame(Hello{.instance = instance_,
                        .jobs = static_cast<uint32_t>(links.size()),
                        .segments = static_cast<uint32_t>(segments_.size()),
                        .cpu_limits = options_.stays ? CpuLimits::OfThisProcess() : CpuLimits{}}));
  for (const auto& [nspace, held] : segments_)
    agent_->Send(EncodeFrame(held.first), Duplicate(held.second.get()));
  for (Fd& link : links) agent_->Send(EncodeFrame(Link{}), std::move(link));
  if (leaving_) Leave();
}

void Keeper::TakeSpares() {
  constexpr std::chrono::seconds kSpareLife(1);
  for (pid_t pid = 0; read(spare_notices_.first.get(), &pid, sizeof pid) == sizeof pid;) {
    if (auto job = jobs_.extract(pid))
      spares_[pid] = {std::move(job.mapped().control), Clock::now() + kSpareLife};
  }
}

void Keeper::DismissSpares() {
  for (auto& [pid, spare] : spares_) {
    if (stopping_ || !agent_ || HasPassed(spare.dismiss_at)) spare.control.reset();
  }
}

void Keeper::AssignShepherd(Fd link) {
  const std::string name = JobFiles::NewName();
  for (auto& [pid, spare] : spares_) {
    if (!spare.control) continue;
    spare.control->Send(EncodeFrame(Reuse{name}), std::move(link));
    jobs_.emplace(pid, Job{std::move(spare.control), JobFiles::Named(name)});
    spares_.erase(pid_t{pid});
    return;
  }
  ForkShepherd(name, std::move(link));
}

// On failure the link closes, which the agent reports.
void Keeper::ForkShepherd(const std::string& files_name, Fd link) {
  std::optional<FdPair> control = MakeSocketPair();
  if (!control) return;
  const pid_t pid = fork();
  if (pid == 0) {
    // A copy of any of these would keep their peers from seeing the keeper go.
    control->first.Reset();
    options_.listener.Reset();
    options_.probed.clear();
    agent_.reset();
    jobs_.clear();
    spares_.clear();
    spare_notices_.first.Reset();
    segments_.clear();
    BeShepherd(options_.site, std::move(control->second), spare_notices_.second, files_name,
               std::move(link));
  }
  if (pid < 0) return;
  jobs_.emplace(pid, Job{FrameSocket(std::move(control->first), kSocketOptions),
                         JobFiles::Named(files_name)});
}

void Keeper::OnSignals() {
  while (const std::optional<int> signal = signals_.Next()) {
    if (*signal == SIGTERM) options_.stays ? Leave() : Stop();
  }
  Reap();
}

void Keeper::Reap() {
  std::vector<JobFiles> abandoned;
  const auto on_exit = [&](const Exit& exit) {
    spares_.erase(exit.pid);
    auto job = jobs_.extract(exit.pid);
    if (job && exit.wait_status != 0) abandoned.push_back(std::move(job.mapped().files));
  };
  ReapChildren(on_exit);
  if (abandoned.empty()) return;

  // A shepherd was killed, and what it owned has come to us.
  constexpr int kMaxRounds = 1000;
  constexpr useconds_t kRoundMicroseconds = 10'000;
  for (int round = 0; round < kMaxRounds; ++round) {
    std::set<pid_t> shepherds;
    for (const auto& [pid, job] : jobs_) shepherds.insert(pid);
    for (const auto& [pid, spare] : spares_) shepherds.insert(pid);
    if (KillChildren(shepherds) == 0) break;
    usleep(kRoundMicroseconds);
    ReapChildren(on_exit);
  }
  for (const JobFiles& files : abandoned) files.Sweep();
  if (options_.site.clears_shared_memory) JobFiles::ClearSharedMemory();
}

void Keeper::Leave() {
  leaving_ = true;
  if (agent_) agent_->Send(EncodeFrame(Leaving{}));
}

void Keeper::EndJobs() {
  give_up_at_.reset();
  segments_.clear();
  if (!jobs_.empty()) instance_ = RandomHex(16);
  for (auto& [pid, job] : jobs_) job.control.reset();
}

void Keeper::Stop() {
  if (!stopping_ && jobs_.empty() && !options_.heirloom.empty())
    WriteNewFile(options_.heirloom, instance_, 0600);
  stopping_ = true;
  options_.listener.Reset();
  EndJobs();
}

}  // namespace muster::keeper
