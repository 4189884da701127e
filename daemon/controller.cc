// `muster controller`. It stays in the foreground, and leaves jobs running when it stops.

#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "common/base/posix.h"
#include "common/base/unix_socket.h"
#include "common/check.h"
#include "common/rpc/socket_channel.h"
#include "controller/metrics.h"
#include "daemon/commands.h"
#include "daemon/monitor.h"
#include "daemon/policy_file.h"
#include "daemon/serve.h"
#include "daemon/state.h"

namespace muster::daemon {
namespace {

absl::StatusOr<std::vector<controller::Pool>> PoolsOf(const ControllerFlags& flags) {
  std::vector<controller::Pool> pools;
  for (const std::string& text : flags.pools) {
    absl::StatusOr<controller::Pool> pool = controller::Pool::Parse(text);
    if (!pool.ok()) return pool.status();
    if (std::ranges::count(pools, pool->group, &controller::Pool::group) > 0)
      return spec::Invalid("--pool: two pools are of the group ", pool->group);
    pools.push_back(*std::move(pool));
  }
  return pools;
}

controller::ControllerOptions OptionsOf(const ControllerFlags& flags, const State& state,
                                        const std::vector<controller::Pool>& pools) {
  controller::ControllerOptions options{.node_timeout = flags.node_timeout,
                                        .outputs = state.output_store};
  options.scheduler.policy.head_node = DefaultNodeName();
  options.scheduler.pools = pools;
  if (flags.keep_jobs > 0) options.job_store.finished_jobs_kept = flags.keep_jobs;
  if (flags.keep_output_bytes > 0) {
    options.outputs.max_bytes_per_job = flags.keep_output_bytes;
    options.outputs.keep_newest = true;
  }
  if (flags.name_quota_bytes > 0) options.names.bytes = flags.name_quota_bytes;
  return options;
}

// What a deposed leader holds in memory is of no more use, and the way back to standing by is the
// one that every start takes.
[[noreturn]] void StandByAgain(const std::string& program, const std::string& why) {
  StartAfresh(program, Cat("this controller no longer leads, because ", why));
}

// Commands that do not find this socket use gRPC.
Subscription ServeCommands(EventLoop& loop, const std::string& beside,
                           controller::Controller& controller) {
  const std::string path = rpc::CommandSocketBeside(beside);
  std::error_code missing;
  if (std::filesystem::exists(path, missing) && !std::filesystem::is_socket(path, missing))
    return nullptr;
  Fd listener = ListenUnix(path, 0600);
  if (!listener) return nullptr;
  auto server = std::make_shared<rpc::SocketServer>(loop, std::move(listener), controller.router());
  return Subscription(server.get(), [server, path](void* /*server*/) { unlink(path.c_str()); });
}

std::vector<Subscription> Show(controller::Controller& controller, const bool& leads,
                               Monitor* monitor) {
  if (monitor == nullptr) return {};
  monitor->set_readiness([&controller] { return controller.core().store.Health().ok(); });
  monitor->metrics().AddGauge({"muster_controller_leading", "0 while it stands by."},
                              [&leads] { return leads ? 1 : 0; });
  return controller::Measure(controller.core(), monitor->metrics());
}

// The controller of an MPIJob stops with its pod, and no other will come for these jobs. It stays
// until they have ended, but not for ranks that are slow to: their agents have the order by then.
void EndJobs(EventLoop& loop, controller::JobTable& jobs) {
  constexpr absl::Duration kPatience = absl::Seconds(2);
  const controller::event::End end{
      MakeResult(v1::JobResult::CAUSE_KILLED, ExitForSignal(SIGTERM), "the launcher has ended"),
      SIGTERM};
  for (const auto& [id, unused] : std::map(jobs.all())) jobs.EndFamily(id, end);
  for (const absl::Time deadline = loop.Now() + kPatience;
       !jobs.all().empty() && loop.Now() < deadline;) {
    const Subscription look = loop.After(absl::Milliseconds(10), [&] { loop.Stop(); });
    loop.Run();
  }
}

}  // namespace

absl::Status RunController(const ConnectionFlags& flags, const ControllerFlags& controller_flags) {
  log::Start(controller_flags.watch.log_level, controller_flags.watch.log_format);
  const absl::StatusOr<rpc::Address> address = rpc::Address::Parse(controller_flags.listen);
  if (!address.ok()) return address.status();
  const auto security = SecurityFor(flags, {*address}, rpc::Role::kController);
  if (!security.ok()) return security.status();
  const auto pools = PoolsOf(controller_flags);
  if (!pools.ok()) return pools.status();
  RaiseDescriptorLimit();

  EventLoop loop;
  const absl::StatusOr<State> state = State::Open(
      loop, {.location = controller_flags.state,
             .etcd_certs = controller_flags.etcd_certs,
             .insecure = flags.insecure,
             .on_deposed = std::bind_front(StandByAgain, OwnProgram()),
             .etcd_quota_bytes = static_cast<int64_t>(controller_flags.etcd_quota_bytes)});
  if (!state.ok()) return state.status();
  controller::Controller controller(loop, *state->store,
                                    OptionsOf(controller_flags, *state, *pools));
  std::optional<PolicyFile> policy;
  if (!controller_flags.policy.empty()) {
    policy.emplace(loop, controller_flags.policy,
                   std::bind_front(&controller::Scheduler::SetRules, &controller.core().scheduler));
    MUSTER_RETURN_IF_ERROR(policy->Start());
  }
  bool leads = !state->shared();
  if (leads) MUSTER_RETURN_IF_ERROR(LoadController(loop, controller));
  const auto monitor = Monitor::Start(loop, controller_flags.watch.metrics);
  if (!monitor.ok()) return monitor.status();
  const std::vector<Subscription> measuring = Show(controller, leads, monitor->get());

  transport::Transport transport(loop, *security);
  MeasureCertificate(transport, monitor->get());
  controller.core().is_revoked = std::bind_front(&transport::Transport::HasRevoked, &transport);
  const StopSignals stop(loop);
  MUSTER_RETURN_IF_ERROR(
      Serve(transport, *security, *address, rpc::Role::kController, controller.router()).status());
  const auto lead = [&] {
    transport.SetServing(true);
    if (*monitor) controller::MeasurePools(controller.core().scheduler, (*monitor)->metrics());
  };
  leads ? lead() : transport.SetServing(false);
  const Subscription commands =
      address->is_unix() ? ServeCommands(loop, address->path, controller) : nullptr;
  absl::Status outcome;
  if (!leads) {
    controller.Load([&](const absl::Status& status) {
      outcome = status;
      leads = status.ok();
      leads ? lead() : loop.Stop();
    });
  }
  loop.Run();
  if (controller_flags.in_mpijob) EndJobs(loop, controller.core().jobs);
  if (address->is_unix()) unlink(address->path.c_str());
  state->store->Resign([&] { loop.Stop(); });
  loop.Run();
  return outcome;
}

}  // namespace muster::daemon
