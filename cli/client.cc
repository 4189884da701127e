#include "cli/client.h"

#include "cli/standalone.h"
#include "common/check.h"
#include "controller/store/memory_store.h"

namespace muster::cli {

Client::Client() = default;
Client::~Client() = default;

absl::StatusOr<std::unique_ptr<Client>> Client::Connect(
    const ConnectionFlags& flags, const std::function<absl::StatusOr<FleetOptions>()>& embedded) {
  absl::StatusOr<std::vector<rpc::Address>> addresses = NamedControllers(flags);
  if (!addresses.ok()) return addresses.status();
  if (!addresses->empty()) {
    absl::StatusOr<transport::Security> security = SecurityFor(flags, *addresses);
    if (!security.ok()) return security.status();
    return ConnectTo(*std::move(addresses), *std::move(security));
  }
  if (const auto service = ServiceFiles::Locate(); service && service->RunningProcess()) {
    return ConnectTo({service->address()}, {});
  }
  if (!embedded) {
    return absl::FailedPreconditionError(
        "this command needs a service: start one with 'muster up', or name a controller with "
        "--controller or MUSTER_CONTROLLER");
  }
  std::unique_ptr<Client> client(new Client);
  absl::StatusOr<FleetOptions> hosts = embedded();
  MUSTER_RETURN_IF_ERROR(hosts.ok() ? client->StartEmbedded(*std::move(hosts)) : hosts.status());
  return client;
}

std::unique_ptr<Client> Client::ConnectTo(std::vector<rpc::Address> addresses,
                                          transport::Security security) {
  std::unique_ptr<Client> client(new Client);
  client->addresses_ = std::move(addresses);
  client->transport_.emplace(client->loop_, std::move(security));
  client->TryNextController();
  return client;
}

bool Client::TryNextController() {
  if (tried_ == addresses_.size()) return false;
  channel_ = transport_->Dial(addresses_[tried_++].ToString(), rpc::Role::kController);
  return true;
}

absl::Status Client::StartEmbedded(FleetOptions hosts) {
  absl::StatusOr<NodeChoice> nodes =
      NodeChoice::Make(std::move(hosts), /*run_directory=*/"", /*slots=*/0);
  if (!nodes.ok()) return nodes.status();
  controller::ControllerOptions options;
  options.planner.nodes.bind_by_default = false;
  // Open MPI tells jobs on a host apart by a short hash of the namespace and the low bits of the
  // id.
  options.archive.first_job_id = 1 + getpid() % 0x7fff;
  standalone_ = std::make_unique<Standalone>(
      loop_, std::make_unique<controller::MemoryStore>(loop_), options, *std::move(nodes));
  channel_ = standalone_->Connect();
  return standalone_->Start();
}

absl::Status Client::Run() {
  loop_.Run();
  return embedded() ? standalone_->health() : absl::OkStatus();
}

absl::Status Client::Explain(const absl::Status& status) const {
  if (embedded() || !absl::IsUnavailable(status)) return status;
  return {status.code(), Cat("cannot reach the controller at ", addresses_[tried_ - 1].ToString(),
                             ": ", status.message())};
}

}  // namespace muster::cli
