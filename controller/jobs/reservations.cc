#include "controller/jobs/reservations.h"

#include <absl/strings/str_join.h>

#include "common/text.h"

namespace muster::controller {

Reservations::Reservations(NodeTable& nodes, Lifecycle& lifecycle)
    : nodes_(nodes),
      lifecycle_(lifecycle),
      subscriptions_{lifecycle.accepted.Add(std::bind_front(&Reservations::OnAccepted, this)),
                     lifecycle.lingers.Add([this](LiveJob& job) { Release(job, 0, 0); }),
                     lifecycle.finished.Add([this](const LiveJob& job, const v1::Job& /*outcome*/) {
                       Tally(job, -1);
                       if (!job.record.reserved().empty()) lifecycle_.room_made.Notify();
                     })} {}

// Slots that are not counted now must not be taken off a node that joins under that name later.
void Reservations::OnAccepted(LiveJob& job) {
  auto& reserved = *job.record.mutable_reserved();
  for (auto held = reserved.begin(); held != reserved.end();)
    held = nodes_.Find(held->first) == nullptr ? reserved.erase(held) : std::next(held);
  Tally(job, +1);
}

void Reservations::Tally(const LiveJob& job, int sign) {
  for (const auto& [name, slots] : job.record.reserved()) {
    if (Node* node = nodes_.Find(name)) node->used_slots += sign * slots;
  }
}

absl::StatusOr<std::string> Reservations::Grant(LiveJob& job, uint32_t slots,
                                                uint32_t whole_nodes) {
  if (slots == 0 && whole_nodes == 0) return absl::InvalidArgumentError("it asks for nothing");
  std::vector<std::pair<std::string, uint32_t>> granted;
  for (const auto& [name, node] : nodes_.all()) {
    if (!node.is_open()) continue;
    const bool whole = whole_nodes > 0 && node.used_slots == 0;
    const uint32_t taken = whole ? node.free_slots() : std::min(slots, node.free_slots());
    if (taken > 0) granted.emplace_back(name, taken);
    whole_nodes -= whole ? 1 : 0;
    slots -= std::min(slots, taken);
  }
  if (slots > 0 || whole_nodes > 0) {
    return absl::ResourceExhaustedError(Cat("the allocation is short by ",
                                            Count(slots, "free slot"), " and ",
                                            Count(whole_nodes, "free node")));
  }
  Tally(job, -1);
  for (const auto& [name, taken] : granted) (*job.record.mutable_reserved())[name] += taken;
  Tally(job, +1);
  return absl::StrJoin(granted, ",",
                       [](std::string* out, const auto& grant) { *out += grant.first; });
}

void Reservations::Release(LiveJob& job, uint32_t slots, uint32_t whole_nodes) {
  const bool all = slots == 0 && whole_nodes == 0;
  Tally(job, -1);
  auto& reserved = *job.record.mutable_reserved();
  for (auto held = reserved.begin(); held != reserved.end();) {
    const uint32_t released = all || whole_nodes > 0 ? held->second : std::min(slots, held->second);
    whole_nodes -= whole_nodes > 0 ? 1 : 0;
    slots -= std::min(slots, released);
    held->second -= released;
    held = held->second == 0 ? reserved.erase(held) : std::next(held);
  }
  Tally(job, +1);
  lifecycle_.room_made.Notify();
}

Reservations::Loan Reservations::Lend(LiveJob* job) {
  if (job == nullptr || job->record.reserved().empty()) return nullptr;
  Tally(*job, -1);
  std::map<std::string, uint32_t> used_before;
  for (const auto& [name, slots] : job->record.reserved()) {
    if (const Node* node = nodes_.Find(name)) used_before[name] = node->used_slots;
  }
  return {nullptr, [this, job, used_before](void* /*none*/) {
            for (const auto& [name, before] : used_before) {
              uint32_t& slots = job->record.mutable_reserved()->at(name);
              const uint32_t after = std::max(nodes_.Find(name)->used_slots, before);
              slots -= std::min(slots, after - before);
            }
            Tally(*job, +1);
            lifecycle_.Save(*job, LogFailure);
          }};
}

}  // namespace muster::controller
