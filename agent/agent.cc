#include "agent/agent.h"

#include <cerrno>

#include "agent/jobs/launch_plan.h"
#include "agent/jobs/seating.h"
#include "common/base/posix.h"
#include "common/base/unix_socket.h"
#include "common/check.h"
#include "common/file_lock.h"
#include "common/log.h"
#include "common/rpc/daemon_methods.h"

namespace muster::agent {

absl::StatusOr<Foothold> Foothold::Take(const std::string& run_directory, KeeperOptions keeper,
                                        bool with_devices) {
  const bool embedded = run_directory.empty();
  absl::StatusOr<Fd> lock = embedded ? Fd() : LockDirectory(run_directory, "agent.lock");
  if (!lock.ok()) return lock.status();
  if (!embedded) keeper.socket = run_directory + "/keeper.sock";
  absl::StatusOr<KeeperConnection> connection = KeeperConnection::Open(keeper);
  if (!connection.ok()) return connection.status();
  RaiseDescriptorLimit();  // Only now: the keeper passes its own on to ranks.

  // Who may connect is decided in the handshake, by user and secret.
  std::string socket = embedded ? "@muster-" + RandomHex(8) : run_directory + "/agent.sock";
  Fd listener = ListenUnix(socket, 0666);
  if (!listener) {
    return absl::FailedPreconditionError(Cat("cannot listen on ", socket, ": ", ErrorText(errno)));
  }
  absl::StatusOr<Topology> topology = DiscoverTopology(with_devices);
  if (!topology.ok()) return topology.status();
  return Foothold{*std::move(lock), *std::move(connection), std::move(socket), std::move(listener),
                  *std::move(topology)};
}

Agent::Agent(EventLoop& loop, Foothold foothold, AgentOptions options)
    : options_(std::move(options)),
      lock_(std::move(foothold.lock)),
      socket_(std::move(foothold.socket)),
      topology_(std::move(foothold.topology)),
      keeper_(loop, std::move(foothold.keeper),
              {.on_job = std::bind_front(&Agent::Resume, this),
               .on_ready =
                   [this](const std::string& instance) {
                     keeper_instance_ = instance;
                     server_.Start();
                     controller_.Start();
                   },
               .on_lost = options_.on_fatal}),
      controller_(loop, options_.controllers, options_.dial_controller,
                  {.describe_node = std::bind_front(&Agent::DescribeNode, this),
                   .on_order = std::bind_front(&Agent::OnOrder, this),
                   .on_refused = options_.on_fatal}),
      relay_(loop, options_.name, options_.dial_peer,
             {.on_message = std::bind_front(&Exchange::Receive, &exchange_),
              .on_link_lost =
                  [this](const std::string& node) { exchange_.fences().NoteLinkLost(node); }}),
      exchange_({.scheduler = loop,
                 .messenger = relay_,
                 .own_node = options_.name,
                 .options = options_.exchange,
                 .on_desertion =
                     [this](const JobData& data, Rank rank) {
                       if (LocalJob* job = FindJob(data.nspace())) job->NoteDesertion(rank);
                     }},
                std::bind_front(&Agent::AskAboutJob, this)),
      controller_calls_(loop, std::bind_front(&ControllerLink::channel, &controller_)),
      job_context_{
          .loop = loop,
          .exchange = exchange_,
          .controller_calls = controller_calls_,
          .own_node = options_.name,
          .tell_controller = std::bind_front(&ControllerLink::Send, &controller_),
          .open_output_stream = [this] { return controller_.channel().Open(rpc::kOutputPath); }},
      server_(loop, exchange_, std::move(foothold.listener),
              std::bind_front(&Agent::FindJob, this)) {}

LocalJob* Agent::FindJob(const std::string& nspace) const {
  const auto found = jobs_.find(nspace);
  return found == jobs_.end() ? nullptr : found->second.get();
}

wire::Register Agent::DescribeNode() const {
  wire::Register node;
  node.set_protocol_version(kDaemonProtocolVersion);
  node.mutable_node()->set_name(options_.name);
  node.mutable_node()->set_address(address_);
  node.set_keeper(keeper_instance_);
  node.set_slots(options_.slots == 0 ? UsableCores(topology_.hardware) : options_.slots);
  *node.mutable_hardware() = topology_.hardware;
  for (const auto& [nspace, job] : jobs_) *node.add_jobs() = job->report();
  for (const auto& [nspace, data] : exchange_.jobs().all()) {
    if (!jobs_.contains(nspace)) node.add_described_jobs(nspace);
  }
  return node;
}

void Agent::OnOrder(wire::SessionResponse& order) {
  switch (order.kind_case()) {
    case wire::SessionResponse::kRegistered:
      relay_.set_own_address(order.registered().address());
      if (options_.on_registered) options_.on_registered();
      return;
    case wire::SessionResponse::kLaunch:
      if (const absl::Status status = Launch(*order.mutable_launch()); !status.ok()) {
        ReportUnlaunchable(order.launch().outline().nspace(), status);
      }
      return;
    case wire::SessionResponse::kSignal:
      if (LocalJob* job = FindJob(order.signal().nspace())) job->Signal(order.signal());
      return;
    case wire::SessionResponse::kStdinData:
      if (LocalJob* job = FindJob(order.stdin_data().nspace())) job->WriteStdin(order.stdin_data());
      return;
    case wire::SessionResponse::kEvent:
      if (LocalJob* job = FindJob(order.event().nspace())) job->events().Add(order.event().event());
      return;
    case wire::SessionResponse::kLetGo:
      if (LocalJob* job = FindJob(order.let_go().nspace())) job->LetGo();
      return;
    case wire::SessionResponse::kInspect: return Inspect(order.inspect());
    case wire::SessionResponse::kReadPosted: return ReadPosted(order.read_posted());
    case wire::SessionResponse::kRelease: return Release(order.release().nspace());
    case wire::SessionResponse::kDescription: return OnDescription(order.description());
    default: return;  // From a newer controller.
  }
}

void Agent::AskAboutJob(const std::string& nspace) {
  wire::SessionRequest message;
  message.mutable_describe_job()->set_nspace(ToText(nspace));
  controller_.Send(message);
}

void Agent::OnDescription(const wire::JobDescription& description) {
  const std::string nspace = FromText(description.nspace());
  if (!description.has_outline())
    return exchange_.jobs().NoteAbsent(nspace, description.finished());
  if (exchange_.jobs().Find(nspace)) return;
  const auto data = JobData::Create(description.outline(), options_.name);
  // A job with ranks here comes with its launch.
  if (data.ok() && (*data)->here().empty()) exchange_.jobs().Add(*data);
}

void Agent::Inspect(const wire::Inspect& order) {
  const LocalJob* job = FindJob(order.nspace());
  if (job == nullptr) return;
  wire::SessionRequest message;
  *message.mutable_inspection() = job->Inspect(order.with_history());
  message.mutable_inspection()->set_id(order.id());
  controller_.Send(message);
}

void Agent::ReadPosted(const wire::ReadPostedData& read) {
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

absl::Status Agent::Launch(wire::LaunchJob& launch) {
  if (jobs_.contains(launch.outline().nspace())) return absl::OkStatus();
  const auto data = JobData::Create(launch.outline(), options_.name);
  if (!data.ok()) return data.status();
  JobData& job = **data;
  job.set_oversubscribed(launch.oversubscribed());
  MUSTER_RETURN_IF_ERROR(
      job.segment().Append(Scope::kLocal, kWholeJob, kTopologyKey, topology_.xml));

  keeper::Launch plan = PlanLaunch(launch, job, options_.name, socket_);
  MUSTER_RETURN_IF_ERROR(SeatRanks(launch.seating(), topology_, job, plan));
  plan.topology_xml = topology_.xml;
  launch.mutable_spec()->clear_files();
  plan.memo = launch.SerializeAsString();
  auto shepherd = keeper_.Launch(plan, job.segment().ShareForKeeping());
  if (!shepherd.ok()) return shepherd.status();
  AddJob(launch, *data, *std::move(shepherd));
  return absl::OkStatus();
}

void Agent::ReportUnlaunchable(const std::string& nspace, const absl::Status& status) {
  wire::SessionRequest message;
  wire::JobReport& report = *message.mutable_report();
  report.set_nspace(nspace);
  report.set_phase(wire::JobReport::PHASE_DELIVERED);
  *report.mutable_failure() = MakeResult(v1::JobResult::CAUSE_LAUNCH_FAILED, kExitInternal,
                                         Cat("on ", options_.name, ": ", status.message()));
  report.mutable_failure()->set_node(options_.name);
  controller_.Send(message);
}

void Agent::Resume(const std::string& memo, Fd segment, std::unique_ptr<FrameChannel> shepherd) {
  wire::LaunchJob launch;
  const auto data = segment && launch.ParseFromString(memo)
                        ? JobData::Create(launch.outline(), options_.name, std::move(segment))
                        : absl::DataLossError("its record is unreadable");
  if (!data.ok() || (*data)->here().empty()) {
    log::Error("ending a job that cannot be resumed: ",
               data.ok() ? "it was started under another node name" : data.status().message());
    return shepherd->Send(EncodeFrame(keeper::Release{}));
  }
  log::Info("resumed job ", launch.outline().id());
  (*data)->set_oversubscribed(launch.oversubscribed());
  AddJob(launch, *data, std::move(shepherd));
}

void Agent::AddJob(const wire::LaunchJob& launch, const std::shared_ptr<JobData>& data,
                   std::unique_ptr<FrameChannel> shepherd) {
  jobs_[data->nspace()] =
      std::make_unique<LocalJob>(job_context_, launch, data, std::move(shepherd));
  exchange_.jobs().Add(data);
}

void Agent::Release(const std::string& nspace) {
  if (const auto job = jobs_.extract(nspace)) {
    job.mapped()->Release();
    server_.DropJob(*job.mapped());
  }
  exchange_.RemoveJob(nspace);
}

}  // namespace muster::agent
