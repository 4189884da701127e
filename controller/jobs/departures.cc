#include "controller/jobs/departures.h"

#include <algorithm>

#include "common/log.h"

namespace muster::controller {

Departures::Departures(Scheduler& scheduler, NodeTable& nodes, Lifecycle& lifecycle)
    : nodes_(nodes),
      lifecycle_(lifecycle),
      tasks_(scheduler),
      on_finished_(lifecycle.finished.Add(
          [this](const LiveJob& /*job*/, const v1::Job& /*outcome*/) { CheckSoon(); })) {}

void Departures::Begin(const std::string& node) {
  log::Info("node ", node, " is leaving");
  nodes_.Find(node)->leaving = true;
  nodes_.changed.Notify();
  leaving_.insert(node);
  CheckSoon();
}

// Not at once, because a job that has just finished has yet to be released.
void Departures::CheckSoon() {
  if (leaving_.empty()) return;
  tasks_.Post([this] { std::erase_if(leaving_, std::bind_front(&Departures::SeeOff, this)); });
}

bool Departures::SeeOff(const std::string& name) {
  const Node* node = nodes_.Find(name);
  if (node == nullptr || !node->leaving || node->session == nullptr) return true;
  const auto is_there = [&](const auto& live) {
    const auto share = live.second->shares().find(name);
    return share != live.second->shares().end() && !share->second.abandoned;
  };
  if (std::ranges::any_of(lifecycle_.all(), is_there)) return false;
  nodes_.SayFarewell(name);
  return true;
}

}  // namespace muster::controller
