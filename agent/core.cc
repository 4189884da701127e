#include "agent/core.h"

#include <csignal>

#include "agent/jobs/bindings.h"
#include "common/check.h"
#include "common/hardware.h"
#include "common/log.h"
#include "common/rpc/daemon_methods.h"
#include "common/text.h"

namespace muster::agent {

Core::Core(Executor& executor, KeeperApi& keeper, Topology topology, std::string socket,
           AgentOptions options)
    : options_(std::move(options)),
      socket_(std::move(socket)),
      topology_(std::move(topology)),
      executor_(executor),
      keeper_(keeper),
      controller_(executor, options_.controllers, options_.dial_controller,
                  {.describe_node = std::bind_front(&Core::DescribeNode, this),
                   .on_order = std::bind_front(&Core::OnOrder, this),
                   .on_refused = options_.on_fatal,
                   .certificate_expiry = options_.certificate_expiry,
                   .on_lost = std::bind_front(&Core::AwaitController, this)}),
      relay_(executor, options_.name, options_.dial_peer,
             {.on_message = std::bind_front(&Exchange::Receive, &exchange_),
              .on_link_lost =
                  [this](const std::string& node) {
                    exchange_.NoteLinkLost(node);
                    link_lost.Notify();
                  }}),
      exchange_({.executor = executor,
                 .messenger = relay_,
                 .own_node = options_.name,
                 .options = options_.exchange,
                 .on_desertion =
                     [this](const JobData& data, Rank rank) {
                       LocalJob* job = FindJob(data.nspace());
                       return job != nullptr && job->supervisor().NoteDesertion(rank);
                     },
                 .on_fence = [this](absl::Duration taken) { fence_completed.Notify(taken); }},
                std::bind_front(&Core::AskAboutJob, this)),
      controller_calls_(executor, std::bind_front(&ControllerLink::channel, &controller_)),
      job_context_{
          .executor = executor,
          .exchange = exchange_,
          .controller_calls = controller_calls_,
          .cgroups = cgroups_,
          .topology = topology_,
          .gpu_load = gpu_load_,
          .own_node = options_.name,
          .tell_controller = std::bind_front(&ControllerLink::Send, &controller_),
          .topology_xml = std::bind_front(&Core::TopologyXml, this),
          .open_output_stream = [this] { return controller_.channel().Open(rpc::kOutputPath); }} {}

void Core::Start(std::string keeper_instance) {
  keeper_instance_ = std::move(keeper_instance);
  if (options_.serves_one_job) controller_.BeImpatientAtFirst();
  AwaitController();
  controller_.Start();
  if (!socket_.starts_with('@')) RemoveStrayCgroups();
}

// The launcher's pod may have gone with its node, and then nothing else would stop these ranks.
void Core::AwaitController() {
  if (!options_.serves_one_job) return;
  controller_deadline_ = executor_.After(options_.controller_grace, [this] {
    wire::SignalJob order;
    order.set_end_job(true);
    order.set_signal(SIGTERM);
    *order.mutable_result() =
        MakeResult(v1::JobResult::CAUSE_NODE_LOST, kExitInternal,
                   Cat(options_.name, " could not reach the launcher's pod for too long"));
    for (const auto& [nspace, job] : jobs_) job->Signal(order);
  });
}

void Core::SetHealth(const std::string& complaint) {
  if (std::exchange(health_complaint_, complaint) == complaint) return;
  complaint.empty() ? log::Info("the node is healthy") : log::Warning(complaint);
  wire::SessionRequest message;
  message.set_health_complaint(ToText(complaint));
  controller_.Send(message);
}

void Core::RemoveStrayCgroups() {
  std::set<std::string> in_use;
  for (const auto& [nspace, job] : jobs_) in_use.insert(job->cgroup());
  cgroups_.RemoveAllBut(in_use);
}

void Core::Leave() {
  if (leaving_) return;
  log::Info("leaving, after ", Count(jobs_.size(), "job"));
  wire::SessionRequest message;
  message.mutable_leave();
  controller_.Send(message);
  LeaveWhenIdle();
}

// The controller's answer does not come if it is being removed too. One that is there may know of
// an allocation whose next step needs this node.
void Core::LeaveWhenIdle() {
  constexpr absl::Duration kGrantPatience = absl::Seconds(3);
  leaving_ = executor_.After(kGrantPatience, [this] {
    jobs_.empty() && !controller_.registered() ? options_.on_left() : LeaveWhenIdle();
  });
}

void Core::NoteKeeperLost(const absl::Status& why) {
  if (!options_.serves_one_job) return options_.on_fatal(why);
  wire::SessionRequest message;
  message.set_keeper_died(true);
  controller_.SendLast(message, std::bind_front(options_.on_fatal, why));
}

LocalJob* Core::FindJob(const std::string& nspace) const {
  const auto found = jobs_.find(nspace);
  return found == jobs_.end() ? nullptr : found->second.get();
}

wire::Register Core::DescribeNode() const {
  wire::Register node;
  node.set_protocol_version(kDaemonProtocolVersion);
  node.mutable_node()->set_name(options_.name);
  node.mutable_node()->set_address(address_);
  node.set_keeper(keeper_instance_);
  node.set_slots(slots());
  node.set_leaving(leaving_ != nullptr);
  *node.mutable_hardware() = topology_.hardware;
  node.set_health_complaint(ToText(health_complaint_));
  wire::NodeTraits& traits = *node.mutable_traits();
  traits.set_memory_bytes(options_.memory_bytes);
  traits.mutable_labels()->insert(options_.labels.begin(), options_.labels.end());
  for (const std::string& kind : cgroups_.Confines()) {
    if (kind != "cores" || slots() == CountObjects(topology_.hardware, v1::LEVEL_CORE))
      traits.add_confines(kind);
  }
  for (const auto& [nspace, job] : jobs_) *node.add_jobs() = job->report();
  for (const auto& [nspace, data] : exchange_.jobs().all()) {
    if (!jobs_.contains(nspace)) node.add_described_jobs(nspace);
  }
  return node;
}

const std::string& Core::TopologyXml() {
  if (!topology_.complete) return topology_.xml;
  if (absl::StatusOr<Topology> whole = std::exchange(topology_.complete, nullptr)(); whole.ok()) {
    topology_ = *std::move(whole);
    wire::SessionRequest message;
    *message.mutable_hardware() = topology_.hardware;
    controller_.Send(message);
  }
  return topology_.xml;
}

void Core::OnOrder(wire::SessionResponse& order) {
  switch (order.kind_case()) {
    case wire::SessionResponse::kRegistered:
      controller_deadline_.reset();
      relay_.set_own_address(order.registered().address());
      if (++sessions_ > 1) reconnected.Notify();
      if (options_.on_registered) options_.on_registered();
      return;
    case wire::SessionResponse::kLaunch: return Admit(std::move(*order.mutable_launch()));
    case wire::SessionResponse::kSignal: return OrderJob(order.signal().nspace(), order);
    case wire::SessionResponse::kStdinData: return OrderJob(order.stdin_data().nspace(), order);
    case wire::SessionResponse::kEvent: return OrderJob(order.event().nspace(), order);
    case wire::SessionResponse::kResume: return OrderJob(order.resume().nspace(), order);
    case wire::SessionResponse::kNodesLost: return OrderJob(order.nodes_lost().nspace(), order);
    case wire::SessionResponse::kLeaveGranted: return leaving_ ? options_.on_left() : void();
    case wire::SessionResponse::kInspect: return Inspect(order.inspect());
    case wire::SessionResponse::kReadPosted: return ReadPosted(order.read_posted());
    case wire::SessionResponse::kForget: return Forget(order.forget().nspace());
    case wire::SessionResponse::kDescription: return OnDescription(order.description());
    default: return;  // From a newer controller.
  }
}

void Core::OrderJob(const std::string& nspace, wire::SessionResponse& order) {
  constexpr size_t kMaxWaitingOrders = 8192;  // More than the controller keeps for a node.
  if (const auto waiting = admissions_.find(nspace); waiting != admissions_.end()) {
    std::vector<wire::SessionResponse>& orders = waiting->second.orders;
    if (!order.signal().end_job() && orders.size() < kMaxWaitingOrders)
      return orders.push_back(order);
    admissions_.erase(waiting);
    return ReportUnlaunchable(nspace,
                              absl::AbortedError("the job's user was still being looked up"));
  }
  if (order.has_nodes_lost()) return exchange_.NoteNodesLost(order.nodes_lost());
  LocalJob* job = FindJob(nspace);
  if (job == nullptr) return;
  if (order.has_signal()) job->Signal(order.signal());
  if (order.has_stdin_data()) job->WriteStdin(order.stdin_data());
  if (order.has_event()) job->NoteEvent(order.event().event());
  if (order.has_resume()) job->ResumeHeldRanks();
}

void Core::AskAboutJob(const std::string& nspace) {
  wire::SessionRequest message;
  message.mutable_describe_job()->set_nspace(ToText(nspace));
  controller_.Send(message);
}

void Core::OnDescription(const wire::JobDescription& description) {
  const std::string nspace = FromText(description.nspace());
  if (!description.has_outline())
    return exchange_.jobs().NoteAbsent(nspace, description.finished());
  if (exchange_.jobs().Find(nspace)) return;
  if (admissions_.contains(nspace)) return exchange_.jobs().NoteComing(nspace);
  const auto data = JobData::Create(description.outline(), options_.name);
  // A job with ranks here comes with its launch.
  if (!data.ok() || !(*data)->here().empty()) return;
  keeper_.Hold({nspace, description.outline().SerializeAsString()},
               (*data)->segment().ShareForKeeping());
  exchange_.jobs().Add(*data);
}

void Core::ResumeDescribed(const std::string& memo, Fd segment) {
  wire::JobOutline outline;
  if (!segment || !outline.ParseFromString(memo)) return;
  const auto data = JobData::Create(outline, options_.name, std::move(segment));
  if (data.ok()) exchange_.jobs().Add(*data);
}

void Core::Inspect(const wire::Inspect& order) {
  LocalJob* job = FindJob(order.nspace());
  if (job == nullptr) return;
  wire::SessionRequest message;
  *message.mutable_inspection() = job->Inspect(order);
  message.mutable_inspection()->set_id(order.id());
  controller_.Send(message);
}

void Core::ReadPosted(const wire::ReadPostedData& read) {
  constexpr size_t kMaxPostedBytes = 2 << 20;
  const LocalJob* job = FindJob(read.nspace());
  if (job == nullptr || !job->data()->here().Contains(read.rank())) return;
  wire::SessionRequest message;
  wire::PostedData& data = *message.mutable_posted_data();
  data.set_id(read.id());
  v1::ReadPostedResponse& response = *data.mutable_response();
  size_t bytes = 0;
  for (const segment::Record* record : job->data()->segment().ExportedSince(read.rank(), 0)) {
    bytes += sizeof *record + record->key().size() + record->value().size();
    if (bytes > kMaxPostedBytes) break;
    v1::ReadPostedResponse::Posted& posted = *response.add_posted();
    posted.set_key(ToText(record->key()));
    posted.set_value(std::string(record->value()));
  }
  if (bytes > kMaxPostedBytes) data.clear_response();
  controller_.Send(message);
}

void Core::Admit(wire::LaunchJob launch) {
  const std::string nspace = launch.outline().nspace();
  if (jobs_.contains(nspace) || admissions_.contains(nspace)) return;
  const auto held = std::make_shared<wire::LaunchJob>(std::move(launch));
  Subscription lookup =
      accounts_.Find(*held, [this, nspace, held](const absl::StatusOr<JobUser>& user) {
        auto admission = admissions_.extract(nspace);
        const absl::Status status = user.ok() ? Launch(*held, *user) : user.status();
        if (!status.ok()) return ReportUnlaunchable(nspace, status);
        if (!admission) return;
        for (wire::SessionResponse& order : admission.mapped().orders) OnOrder(order);
      });
  if (lookup) admissions_[nspace].lookup = std::move(lookup);
}

absl::Status Core::Launch(wire::LaunchJob& launch, const JobUser& user) {
  const auto data = JobData::Create(launch.outline(), options_.name);
  if (!data.ok()) return data.status();
  JobData& job = **data;
  job.set_oversubscribed(launch.oversubscribed());

  keeper::Launch plan = PlanLaunch(
      launch, job, user,
      {options_.name, socket_, options_.sidecar, options_.environment, options_.muster_program});
  MUSTER_RETURN_IF_ERROR(
      BindRanks(launch, topology_, cgroups_.HiddenGpus(launch, topology_.hardware), job, plan));
  // An embedded agent spares other jobs that look.
  if (socket_.starts_with('@') && launch.allocation().memory_bytes() > 0) RemoveStrayCgroups();
  absl::StatusOr<std::vector<std::string>> cgroup_files =
      cgroups_.Make(launch, topology_.hardware, topology_.is_real);
  if (!cgroup_files.ok()) return cgroup_files.status();
  plan.cgroup_files = *std::move(cgroup_files);
  launch.set_uid(user.uid);
  launch.mutable_spec()->clear_files();
  plan.memo = launch.SerializeAsString();
  auto shepherd = keeper_.Launch(plan, job.segment().ShareForKeeping());
  if (!shepherd.ok()) {
    cgroups_.Remove(cgroups_.NameOf(launch));
    return shepherd.status();
  }
  log::Debug("starting ", Count(plan.ranks.size(), "rank"), " of job ", launch.outline().id());
  AddJob(launch, *data, *std::move(shepherd));
  return absl::OkStatus();
}

void Core::ReportUnlaunchable(const std::string& nspace, const absl::Status& status) {
  wire::SessionRequest message;
  wire::JobReport& report = *message.mutable_report();
  report.set_nspace(nspace);
  report.set_phase(wire::JobReport::PHASE_DELIVERED);
  *report.mutable_failure() = MakeResult(v1::JobResult::CAUSE_LAUNCH_FAILED, kExitInternal,
                                         Cat("on ", options_.name, ": ", status.message()));
  report.mutable_failure()->set_node(options_.name);
  if (absl::IsPermissionDenied(status)) report.set_obstacle(wire::JobReport::OBSTACLE_MISSING);
  if (absl::IsUnavailable(status) || absl::IsResourceExhausted(status))
    report.set_obstacle(wire::JobReport::OBSTACLE_NODE);
  controller_.Send(message);
}

void Core::Resume(const std::string& memo, Fd segment, std::unique_ptr<FramePipe> shepherd) {
  wire::LaunchJob launch;
  const auto data = segment && launch.ParseFromString(memo)
                        ? JobData::Create(launch.outline(), options_.name, std::move(segment))
                        : absl::DataLossError("its record is unreadable");
  if (!data.ok() || (*data)->here().empty()) {
    log::Error("ending a job that cannot be resumed: ",
               data.ok() ? "it was started under another node name" : data.status().message());
    return shepherd->Send(EncodeFrame(keeper::ForgetJob{}));
  }
  log::Info("resumed job ", launch.outline().id());
  (*data)->set_oversubscribed(launch.oversubscribed());
  AddJob(launch, *data, std::move(shepherd));
}

void Core::AddJob(const wire::LaunchJob& launch, const std::shared_ptr<JobData>& data,
                  std::unique_ptr<FramePipe> shepherd) {
  jobs_[data->nspace()] =
      std::make_unique<LocalJob>(job_context_, launch, data, std::move(shepherd));
  exchange_.jobs().Add(data);
}

void Core::ForgetAll() {
  admissions_.clear();
  while (!jobs_.empty()) Forget(std::string(jobs_.begin()->first));
}

void Core::Forget(const std::string& nspace) {
  admissions_.erase(nspace);
  if (const auto job = jobs_.extract(nspace)) {
    log::Debug("job ", Number(job.mapped()->data()->info().id), " is forgotten");
    job.mapped()->Forget();
    // Its processes may not all have gone yet.
    if (job.mapped()->report().endings().empty() && !cgroup_sweep_) {
      cgroup_sweep_ = executor_.After(absl::Seconds(1), [this] {
        cgroup_sweep_.reset();
        RemoveStrayCgroups();
      });
    }
    job_forgotten.Notify(*job.mapped());
  } else if (exchange_.jobs().Find(nspace)) {
    keeper_.Hold({nspace}, Fd());
  }
  exchange_.RemoveJob(nspace);
}

}  // namespace muster::agent
