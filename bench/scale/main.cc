// simulate_scale [NAME=NUMBER]...
//
// One job from its spawn to its end, on the real cores of a controller and of any number of agents.
// It prints a name and a number on each line. Counts and memory are as they would be; times that
// involve more than one process are projections. See `settings` for the names.

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>

#include <deque>
#include <iostream>
#include <random>

#include "agent/relay/tree.h"
#include "bench/scale/node.h"
#include "common/base/posix.h"
#include "common/check.h"
#include "common/spec/words.h"
#include "controller/controller.h"
#include "controller/store/memory_store.h"

namespace muster::scale {
namespace {

constexpr const char* kControllerAddress = "head:7000";

using Settings = std::map<std::string, double, std::less<>>;

void Report(std::string_view name, double figure) {
  std::cout << absl::StrFormat("%s %.9g\n", name, figure);
}
void Report(std::string_view name, absl::Duration time) {
  Report(name, absl::ToDoubleSeconds(time));
}

class Cluster {
 public:
  explicit Cluster(const Settings& settings)
      : size_(settings.at("nodes")),
        ranks_each_(settings.at("ranks_each")),
        exchange_{.modex_cutoff = static_cast<uint32_t>(settings.at("modex_cutoff")),
                  .tree_width = static_cast<uint32_t>(settings.at("tree_width"))},
        network_({.message = absl::Microseconds(settings.at("message_us")),
                  .mebibyte = absl::Microseconds(settings.at("mebibyte_us")),
                  .connection = absl::Microseconds(settings.at("connection_us")),
                  .frame = absl::Microseconds(settings.at("frame_us")),
                  .latency = absl::Microseconds(settings.at("latency_us"))}) {
    std::mt19937 random;
    while (experiment_.distances.size() < settings.at("gets"))
      experiment_.distances.push_back(random() % (size_ * ranks_each_));
  }

  void Start() {
    bool loaded = false;
    controller_.Load([&](const absl::Status& status) { loaded = status.ok(); });
    timeline_.Run([&] { return loaded; });
    network_.Listen(kControllerAddress, head_, controller_.router());
    while (nodes_.size() < size_) AddNode();
    timeline_.Run([this] { return experiment_.registered == size_; });
  }

  void RunJob() {
    v1::SpawnRequest request;
    v1::App& app = *request.mutable_spec()->add_apps();
    app.add_argv("wire_up");
    app.set_count(size_ * ranks_each_);
    const absl::Time placing = absl::Now();
    MUSTER_CHECK(controller_.core().scheduler.Plan(request.spec(), "user").ok());
    Report("placement_seconds", absl::Now() - placing);

    absl::Time start = absl::InfiniteFuture();
    absl::Duration computed;
    absl::Duration charged;
    bool finished = false;
    const Subscription on_finished = controller_.core().jobs.On(
        controller::Milestone::kFinished, [&](const controller::Job& job) {
          MUSTER_CHECK(job.outcome().state() == v1::JOB_STATE_SUCCEEDED);
          finished = true;
        });
    const Subscription spawn = head_.After(absl::ZeroDuration(), [&] {
      control_ = {};
      std::tie(start, computed, charged) =
          std::tuple(head_.Now(), head_.computed(), head_.charged());
      controller::StoredJob job{.spec = request.spec()};
      job.record.set_by_owner(true);
      controller_.core().submissions.Submit(job, "", [](const auto& id) { MUSTER_CHECK(id.ok()); });
    });
    timeline_.Run([&] { return finished; });
    Report("wire_up_seconds", experiment_.wired_at - start);
    Report("fence_seconds", experiment_.fenced_at[1] - experiment_.fenced_at[0]);
    Report("controller_seconds", head_.computed() - computed);
    Report("controller_transport_seconds", head_.charged() - charged);
  }

  void ReportCounts() {
    for (const auto& [name, traffic] :
         {std::pair("control", control_), std::pair("peer", peers_)}) {
      Report(Cat(name, "_messages"), traffic.messages);
      Report(Cat(name, "_bytes"), traffic.bytes);
    }
    Report("peer_links", peers_.connections);
    const agent::Tree tree(size_, exchange_.tree_width);
    int depth = 0;
    for (size_t node = size_ - 1; node != agent::Tree::kRoot; node = tree.ParentOf(node)) ++depth;
    Report("tree_depth", depth);
    size_t heap_bytes = 0;
    for (Node& node : nodes_) heap_bytes = std::max(heap_bytes, node.process().heap().peak_bytes);
    Report("agent_heap_bytes", heap_bytes);
    Report("segment_bytes", experiment_.largest_segment_bytes);
    Report("controller_heap_bytes", head_.heap().peak_bytes);
  }

 private:
  void AddNode() {
    constexpr size_t kSubnetSize = 250;
    const size_t index = nodes_.size();
    Node& node = nodes_.emplace_back(timeline_, network_, experiment_);
    const auto dialer = [&](Traffic& traffic) {
      return [this, &node, &traffic](const std::string& to) {
        return network_.Dial(node.process(), to, traffic);
      };
    };
    node.Start({.name = absl::StrFormat("node%05d", index),
                .controllers = {kControllerAddress},
                .dial_controller = dialer(control_),
                .dial_peer = dialer(peers_),
                .exchange = exchange_},
               Cat("10.1.", index / kSubnetSize, ".", index % kSubnetSize + 1, ":7001"),
               ranks_each_, absl::UnixEpoch() + 2 * index * network_.costs().connection);
  }

  const uint32_t size_;
  const uint32_t ranks_each_;
  const agent::ExchangeOptions exchange_;
  Timeline timeline_;
  Network network_;
  Traffic control_;
  Traffic peers_;
  Experiment experiment_;
  Process head_{timeline_};
  controller::MemoryStore store_{head_};
  controller::Controller controller_{head_, store_, {}};
  std::deque<Node> nodes_;
};

}  // namespace
}  // namespace muster::scale

int main(int argc, char** argv) {
  const muster::agent::ExchangeOptions usual;
  muster::scale::Settings settings = {{"nodes", 64},
                                      {"ranks_each", 64},
                                      {"gets", 2},
                                      {"tree_width", usual.tree_width},
                                      {"modex_cutoff", usual.modex_cutoff},
                                      {"message_us", 0},
                                      {"mebibyte_us", 0},
                                      {"connection_us", 0},
                                      {"frame_us", 0},
                                      {"latency_us", 0}};
  for (const char* word : std::span(argv + 1, argc - 1)) {
    const muster::spec::Setting setting(word);
    const auto known = settings.find(setting.name);
    if (known != settings.end() && absl::SimpleAtod(setting.value, &known->second)) continue;
    std::cerr << "simulate_scale: '" << word << "' is no setting\n";
    return muster::kExitUsage;
  }
  muster::RaiseDescriptorLimit();  // Each node has a segment.
  muster::scale::Cluster cluster(settings);
  cluster.Start();
  cluster.RunJob();
  cluster.ReportCounts();
  std::cout.flush();
  _exit(0);  // Taking it all apart would take as long again.
}
