#include "tests/sim/shepherd.h"

#include <csignal>

namespace muster::sim {

void ShepherdModel::Announce(const auto& event) {
  history_.emplace_back([this, event] { link_->Send(event); })();
}

void ShepherdModel::Join(std::shared_ptr<Pipe> link) {
  if (link_) link_->model = {};
  link_ = std::move(link);
  link_->model.on_frame = [this](Frame& frame) {
    Dispatch<keeper::End, keeper::ForgetJob, keeper::PmiReply, keeper::OutputAck,
             keeper::OutputRewind>(frame, [this](const auto& request) { Handle(request); });
  };
  for (const auto& [rank, pmi] : pmi_) {
    if (!pmi.unanswered.empty()) link_->Send(keeper::PmiData{rank, pmi.answered, pmi.unanswered});
  }
  for (const std::function<void()>& send : history_) send();
  SendOutput(acknowledged_);
}

void ShepherdModel::Start() {
  for (const keeper::RankPlan& each : plan_.ranks) {
    const Rank rank = each.rank;
    ranks_.try_emplace(
        rank, world_, program_, nspace_, rank,
        RankModel::Surroundings{.print =
                                    [this, rank](const std::string& text) {
                                      output_.push_back({rank, text});
                                      SendOutput(output_.size() - 1);
                                    },
                                .write_pmi =
                                    [this, rank](const std::string& text) {
                                      link_->Send(keeper::PmiData{
                                          rank, pmi_[rank].answered + pmi_[rank].unanswered.size(),
                                          text});
                                      pmi_[rank].unanswered += text;
                                    },
                                .dial = std::bind_front(dial_, nspace_, rank),
                                .exit = std::bind_front(&ShepherdModel::OnExit, this, rank)});
  }
  running_ = ranks_.size();
  Announce(keeper::Started{std::vector<int32_t>(running_, 1)});
}

void ShepherdModel::Kill() {
  gone_ = true;
  link_->model = {};
  segment_.Reset();
  Handle(keeper::End{SIGKILL});
}

void ShepherdModel::OnExit(Rank rank, int wait_status) {
  --running_;
  if (gone_) return;
  Announce(keeper::RankExited{rank, wait_status});
  if (running_ > 0) return;
  Announce(keeper::AllGone{});
  if (acknowledged_ == output_.size()) Announce(keeper::OutputEnd{});
}

void ShepherdModel::Handle(const keeper::End& request) {
  for (auto& [rank, model] : ranks_) model.Exit(request.signal);
}

void ShepherdModel::Handle(const keeper::PmiReply& reply) {
  Pmi& pmi = pmi_[reply.rank];
  pmi.unanswered.erase(0, reply.answered - std::exchange(pmi.answered, reply.answered));
  ranks_.at(reply.rank).OnPmiReply(std::string(reply.bytes));
}

void ShepherdModel::Handle(const keeper::OutputAck& ack) {
  if (ack.sequence <= acknowledged_) return;
  acknowledged_ = ack.sequence;
  if (running_ == 0 && acknowledged_ == output_.size()) Announce(keeper::OutputEnd{});
}

void ShepherdModel::Handle(const keeper::OutputRewind& request) {
  link_->Send(request);
  SendOutput(acknowledged_);
}

void ShepherdModel::SendOutput(size_t from) {
  for (size_t index = from; index < output_.size(); ++index)
    link_->Send(keeper::Output{index, output_[index].rank, false, output_[index].text});
}

}  // namespace muster::sim
