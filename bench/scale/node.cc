#include "bench/scale/node.h"

#include <sys/stat.h>

#include <cstring>
#include <iostream>

#include "common/check.h"

namespace muster::scale {
namespace {

constexpr std::string_view kKey = "card";

std::string CardOf(Rank rank) {
  std::string card = std::to_string(rank);
  card.resize(256, '.');
  return card;
}

// Two packages, and a thread for each core.
agent::Topology TopologyOf(uint32_t cores) {
  agent::Topology topology{.is_real = false};
  for (int level = 0; level < v1::Level_ARRAYSIZE; ++level) topology.hardware.add_levels();
  for (uint32_t core = 0; core < cores; ++core) {
    topology.hardware.add_os_cpus(core);
    for (int level = 1; level < v1::Level_ARRAYSIZE; ++level) {
      const uint32_t package = level < v1::LEVEL_PACKAGE ? 0 : core * 2 / cores;
      topology.hardware.mutable_levels(level)->add_of_thread(level > v1::LEVEL_L3CACHE ? core
                                                                                       : package);
    }
  }
  return topology;
}

Frame FrameOf(std::string_view bytes) {
  FrameHeader header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  return {header.type, header.tag, bytes.substr(sizeof header)};
}

}  // namespace

// The agent's end of a socket. The other end has a core of its own, and takes no time.
class Node::Pipe final : public agent::FramePipe {
 public:
  Pipe(Node& node, std::function<void(const Frame&)> model)
      : node_(node), model_(std::move(model)) {}

  void set_handlers(Handlers handlers) override { handlers_ = std::move(handlers); }
  void Send(std::string frame, Fd /*fd*/) override { Carry(std::move(frame), model_); }
  void Receive(const auto& message, uint64_t tag = 0) {
    Carry(EncodeFrame(message, tag), handlers_.on_frame);
  }

 private:
  void Carry(std::string bytes, const auto& handler) {
    node_.process_.Charge(node_.network_.costs().frame / 2);
    lifetime_.Post([&handler, bytes = std::move(bytes)] {
      Frame frame = FrameOf(bytes);
      handler(frame);
    });
  }

  Node& node_;
  Lifetime lifetime_{node_.process_};
  const std::function<void(const Frame&)> model_;
  Handlers handlers_;
};

void Node::Start(agent::AgentOptions options, const std::string& address, uint32_t cores,
                 absl::Time at) {
  const AllocatingFor self(&process_.heap());
  options.on_registered = [this] { ++experiment_.registered; };
  options.on_fatal = [](const absl::Status& status) { MUSTER_CHECK(status.ok()); };
  core_.emplace(process_, *this, TopologyOf(cores), "socket", std::move(options));
  core_->set_address(address);
  core_->AddRoutes(router_);
  network_.Listen(address, process_, router_);
  process_.At(at, [this] { core_->Start("keeper"); });
}

absl::StatusOr<std::unique_ptr<agent::FramePipe>> Node::Launch(const keeper::Launch& plan,
                                                               Fd /*segment*/) {
  for (const keeper::RankPlan& each : plan.ranks) ranks_.push_back({each.rank});
  auto shepherd = std::make_unique<Pipe>(*this, [](const Frame& /*order*/) {});
  shepherd_ = shepherd.get();
  process_.Post([this] { StartRanks(); });
  return shepherd;
}

void Node::StartRanks() {
  job_ = core_->jobs().begin()->second.get();
  shepherd_->Receive(keeper::Started{std::vector<int32_t>(ranks_.size(), 1)});
  for (RankModel& rank : ranks_) {
    auto pipe =
        std::make_unique<Pipe>(*this, [this, &rank](const Frame& frame) { OnReply(rank, frame); });
    rank.pipe = pipe.get();
    rank.session = std::make_unique<agent::PmixSession>(core_->exchange(), *job_, rank.rank,
                                                        std::move(pipe), [] {});
    rank.session->Welcome(/*tag=*/0, local::kNewestVersion);
  }
}

void Node::OnReply(RankModel& rank, const Frame& frame) {
  const local::Reply reply = Decode<local::Reply>(frame.body).value();
  if (reply.code != local::Code::kOk) std::cerr << reply.payload << "\n";
  MUSTER_CHECK(reply.code == local::Code::kOk);
  TakeStep(rank);
}

// A get that had to ask is taken again, and then finds its value.
void Node::TakeStep(RankModel& rank) {
  constexpr size_t kFirstGet = 2;
  const JobInfo& job = job_->data()->info();
  const std::vector<uint32_t>& distances = experiment_.distances;
  for (; rank.step >= kFirstGet && rank.step < kFirstGet + distances.size(); ++rank.step) {
    if (Ask(rank, (rank.rank + distances[rank.step - kFirstGet]) % job.size())) return;
  }
  const size_t step = rank.step++;
  const auto note = [this](absl::Time& latest) { latest = std::max(latest, process_.Now()); };
  const auto fence = [&](bool collect) {
    rank.pipe->Receive(local::Fence{{{job.nspace, kAllRanks}}, collect}, /*tag=*/step);
  };
  switch (step < kFirstGet ? step : step - distances.size()) {
    case 0: return rank.pipe->Receive(local::Commit{{{Scope::kGlobal, kKey, CardOf(rank.rank)}}});
    case 1: return fence(/*collect=*/true);
    case 2: note(experiment_.wired_at); return fence(/*collect=*/false);
    case 3: note(experiment_.fenced_at[0]); return fence(/*collect=*/false);
    case 4: note(experiment_.fenced_at[1]); return rank.pipe->Receive(local::Finalize{});
    default: return process_.Post([this, &rank] { Exit(rank); });
  }
}

bool Node::Ask(RankModel& rank, Rank peer) {
  agent::JobData& data = *job_->data();
  const segment::Record* record = data.segment().Find({Scope::kGlobal, peer, kKey});
  if (record != nullptr) {
    MUSTER_CHECK(record->value() == CardOf(peer));
    return false;
  }
  rank.pipe->Receive(
      local::Get{data.nspace(), peer, std::string(kKey), local::Patience::kAskOwner});
  return true;
}

void Node::Exit(RankModel& rank) {
  rank.session.reset();
  shepherd_->Receive(keeper::RankExited{rank.rank});
  if (++exited_ < ranks_.size()) return;
  struct stat segment {};
  fstat(job_->data()->segment().ShareForKeeping().get(), &segment);
  experiment_.largest_segment_bytes =
      std::max<size_t>(experiment_.largest_segment_bytes, segment.st_blocks * S_BLKSIZE);
  shepherd_->Receive(keeper::AllGone{});
  shepherd_->Receive(keeper::OutputEnd{});
}

}  // namespace muster::scale
