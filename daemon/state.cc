#include "daemon/state.h"

#include "common/base/posix.h"
#include "common/program/settings.h"
#include "common/text.h"
#include "controller/store/etcd_store.h"
#include "controller/store/sqlite_store.h"

namespace muster::daemon {
namespace {

constexpr std::string_view kEtcdScheme = "etcd://";

// etcd is made for little data, and the leader holds this much of each live job in memory.
constexpr uint64_t kOutputBytesInEtcd = 2 << 20;

absl::Status NoState(const std::string& location) {
  return absl::InvalidArgumentError(
      Cat("'", location, "' is neither a directory nor etcd://HOST:PORT[,...][/NAME]"));
}

// Not the cluster's own certificates: etcd would then let in every user who has one.
absl::StatusOr<transport::Security> SecurityForEtcd(const StateOptions& options) {
  if (options.etcd_certs.empty()) {
    if (options.insecure || GetEnv("MUSTER_INSECURE") == "1")
      return transport::Security{.insecure = true};
    return absl::FailedPreconditionError(
        "etcd needs a certificate: give --etcd-certs DIR, or --insecure to do without");
  }
  auto credentials = transport::LoadCredentials(options.etcd_certs, /*is_ours=*/false);
  if (!credentials.ok()) return credentials.status();
  return transport::Security{*std::move(credentials)};
}

absl::StatusOr<State> OpenEtcd(EventLoop& loop, const StateOptions& options) {
  const std::string rest = options.location.substr(kEtcdScheme.size());
  const size_t slash = rest.find('/');
  const std::string name = slash == std::string::npos ? "muster" : rest.substr(slash + 1);
  const absl::StatusOr<std::vector<rpc::Address>> members = ParseAddresses(rest.substr(0, slash));
  if (!members.ok()) return members.status();
  if (members->empty() || !rpc::IsValidName(name)) return NoState(options.location);
  absl::StatusOr<transport::Security> security = SecurityForEtcd(options);
  if (!security.ok()) return security.status();

  State state{.to_etcd = std::make_unique<transport::Transport>(loop, *std::move(security)),
              .output_store = {.in_store = true, .max_bytes_per_job = kOutputBytesInEtcd}};
  controller::EtcdOptions etcd{
      .client = {.dial = [&transport = *state.to_etcd](
                             const std::string& to) { return transport.Dial(to, std::nullopt); },
                 .patience = options.patience},
      .prefix = Cat("/", name, "/"),
      .access = options.access,
      .on_deposed = options.on_deposed};
  if (options.etcd_quota_bytes > 0) etcd.quota_bytes = options.etcd_quota_bytes;
  for (const rpc::Address& member : *members) etcd.client.members.push_back(member.ToString());
  state.store = controller::OpenEtcdStore(loop, std::move(etcd));
  return state;
}

}  // namespace

absl::StatusOr<State> State::Open(EventLoop& loop, const StateOptions& options) {
  if (options.location.starts_with(kEtcdScheme)) return OpenEtcd(loop, options);
  if (options.location.find("://") != std::string::npos) return NoState(options.location);
  auto store = controller::OpenSqliteStore(loop, options.location, options.access);
  if (!store.ok()) return store.status();
  return State{.store = *std::move(store),
               .output_store = {.directory = options.location + "/output",
                                .disk_thread = std::make_shared<controller::DiskThread>(loop)}};
}

}  // namespace muster::daemon
