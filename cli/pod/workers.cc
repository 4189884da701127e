#include "cli/pod/workers.h"

#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include "common/base/posix.h"
#include "common/job_model.h"
#include "common/rpc/address.h"
#include "common/rpc/public_methods.h"
#include "common/spec/builder.h"

namespace muster::cli::pod {
namespace {

// The controller is starting in the same pod, so it is asked often.
constexpr absl::Duration kRedialPause = absl::Milliseconds(25);
constexpr absl::Duration kFirstRemark = absl::Seconds(10);
constexpr absl::Duration kRemarkInterval = absl::Minutes(1);
constexpr absl::Duration kRereadInterval = absl::Seconds(1);
constexpr size_t kMaxNamedWorkers = 5;

class WorkerWatch {
 public:
  explicit WorkerWatch(std::function<std::vector<std::string>()> wanted)
      : wanted_(std::move(wanted)) {}

  // OK when all are up. Otherwise it is how the stream of events has ended.
  absl::Status Watch(Client& client) {
    nodes_.clear();
    caught_up_ = false;
    std::optional<absl::Status> outcome;
    const auto finish = [&](const absl::Status& status) {
      if (!outcome) outcome = status;
      client.loop().Stop();
    };
    const rpc::ScopedStream stream = rpc::CallForStream(
        client.channel(), rpc::kStreamEvents, v1::StreamEventsRequest(),
        [&](const v1::StreamEventsResponse& response) {
          Note(response);
          if (AllAreUp()) finish(absl::OkStatus());
        },
        [&](const absl::Status& status) {
          finish(status.ok() ? absl::UnavailableError("it has stopped") : status);
        });
    while (!outcome) {
      const Subscription tick = client.loop().After(kRereadInterval, [&] { client.loop().Stop(); });
      hosts_ = wanted_();
      if (AllAreUp()) return absl::OkStatus();
      RemarkIfDue();
      client.loop().Run();
    }
    return *outcome;
  }

  void NameByAddress(google::protobuf::RepeatedPtrField<v1::Host>& hosts) const {
    std::map<std::string, std::string> names;
    for (const auto& [name, address] : nodes_) {
      if (const auto parsed = rpc::Address::Parse(address); parsed.ok()) names[parsed->host] = name;
    }
    for (v1::Host& host : hosts) {
      if (names.contains(host.name())) host.set_name(names.at(host.name()));
    }
  }

 private:
  void Note(const v1::StreamEventsResponse& response) {
    caught_up_ = caught_up_ || response.caught_up();
    for (const v1::Event& event : response.events()) {
      if (event.has_job()) continue;
      nodes_.erase(event.has_node() ? event.node().name() : event.removed_node());
      if (event.node().state() == v1::NODE_STATE_UP)
        nodes_[event.node().name()] = event.node().address();
    }
  }

  // A node has the name of its pod, which is the first part of its host's name.
  std::vector<std::string> Missing() const {
    std::vector<std::string> missing;
    for (const std::string& host : hosts_) {
      std::string pod = host.substr(0, host.find('.'));
      if (!nodes_.contains(pod)) missing.push_back(std::move(pod));
    }
    return missing;
  }

  bool AllAreUp() const {
    return caught_up_ && nodes_.size() >= hosts_.size() && Missing().empty();
  }

  void RemarkIfDue() {
    if (absl::Now() < remark_at_) return;
    remark_at_ = absl::Now() + kRemarkInterval;
    if (!caught_up_) return Remark("waiting for the controller, which is in the launcher's pod");
    std::vector<std::string> missing = Missing();
    const size_t count = missing.size();
    missing.resize(std::min(count, kMaxNamedWorkers));
    Remark(Cat("waiting for ", count, " of ", Count(hosts_.size(), "worker"), ": ",
               absl::StrJoin(missing, ", "), count > missing.size() ? ", ..." : "",
               ". A worker joins when its pod runs and its command has started sshd"));
  }

  const std::function<std::vector<std::string>()> wanted_;
  std::vector<std::string> hosts_;
  std::map<std::string, std::string> nodes_;  // The addresses of those that are up.
  bool caught_up_ = false;
  absl::Time remark_at_ = absl::Now() + kFirstRemark;
};

}  // namespace

std::vector<std::string> ListedWorkers() {
  const auto file = spec::ReadUserFile(std::string(GetEnv("MUSTER_POD_HOSTFILE")));
  const absl::StatusOr<spec::HostList> list =
      file.ok() ? spec::ParseHostFile(*file) : file.status();
  std::vector<std::string> names;
  if (!list.ok()) return names;
  for (const v1::Host& host : list->hosts) names.push_back(host.name());
  return names;
}

std::string OwnNode() {
  const std::string_view named = GetEnv("MUSTER_POD_NODE");
  return named.empty() ? DefaultNodeName() : std::string(named);
}

absl::Status AwaitWorkers(Launch& launch, const std::function<std::vector<std::string>()>& wanted) {
  // A container's first process gets no signal for which it has no handler.
  std::signal(SIGTERM, [](int signal) { _exit(ExitForSignal(signal)); });
  WorkerWatch watch(wanted);
  for (absl::Status status; !(status = watch.Watch(*launch.client)).ok();) {
    if (!absl::IsUnavailable(status) && !absl::IsCancelled(status)) return status;
    absl::SleepFor(kRedialPause);
    launch.client.reset();
    absl::StatusOr<std::unique_ptr<Client>> next = Client::Connect(launch.arguments.connection);
    if (!next.ok()) return next.status();
    launch.client = *std::move(next);
  }
  watch.NameByAddress(*launch.spec().mutable_placement()->mutable_hosts());
  for (v1::App& app : *launch.spec().mutable_apps()) watch.NameByAddress(*app.mutable_hosts());
  return absl::OkStatus();
}

}  // namespace muster::cli::pod
