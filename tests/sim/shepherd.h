// A model of a shepherd, which keeps to agent/keeper/protocol.h, with models for its ranks.
#pragma once

#include <deque>
#include <map>

#include "agent/keeper/protocol.h"
#include "common/base/posix.h"
#include "tests/sim/program.h"

namespace muster::sim {

class ShepherdModel {
 public:
  using Dial = std::function<std::shared_ptr<Pipe>(const std::string& nspace, Rank)>;

  ShepherdModel(World& world, Program& program, std::string nspace, keeper::Launch plan, Fd segment,
                Dial dial)
      : world_(world),
        program_(program),
        nspace_(std::move(nspace)),
        plan_(std::move(plan)),
        segment_(std::move(segment)),
        dial_(std::move(dial)) {}

  // Sends all that the agent has to know, after its memo and the segment.
  void Join(std::shared_ptr<Pipe> link);
  void Start();
  // With its ranks, and without a word.
  void Kill();

  const std::string& memo() const { return plan_.memo; }
  Fd segment() const { return Duplicate(segment_.get()); }
  bool gone() const { return gone_; }
  size_t running() const { return running_; }

 private:
  struct Pmi {
    uint64_t answered = 0;
    std::string unanswered;
  };
  struct Line {
    Rank rank;
    std::string text;
  };

  void Handle(const keeper::End& request);
  void Handle(const keeper::ForgetJob& /*request*/) { Kill(); }
  void Handle(const keeper::PmiReply& reply);
  void Handle(const keeper::OutputAck& ack);
  void Handle(const keeper::OutputRewind& request);

  void SendOutput(size_t from);
  void OnExit(Rank rank, int wait_status);
  void Announce(const auto& event);

  World& world_;
  Program& program_;
  const std::string nspace_;
  const keeper::Launch plan_;
  Fd segment_;
  const Dial dial_;
  std::shared_ptr<Pipe> link_;

  std::map<Rank, RankModel> ranks_;
  size_t running_ = 0;
  std::map<Rank, Pmi> pmi_;
  std::vector<Line> output_;
  uint64_t acknowledged_ = 0;
  std::vector<std::function<void()>> history_;
  bool gone_ = false;
};

}  // namespace muster::sim
