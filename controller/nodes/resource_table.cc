#include "controller/nodes/resource_table.h"

#include <algorithm>
#include <cstring>

namespace muster::controller {

bool NaturalOrder::operator()(const std::string& a, const std::string& b) const {
  const int order = strverscmp(a.c_str(), b.c_str());
  return order != 0 ? order < 0 : a < b;
}

uint32_t NodeResources::FreeSlots(JobId parent) const {
  const uint32_t lent = reservations.contains(parent) ? reservations.at(parent) : 0;
  return record.slots() - std::min(record.slots(), used_slots - lent);
}

void ResourceTable::SetNode(const wire::NodeRecord& record) {
  NodeResources& resources = nodes_[record.peer().name()];
  resources.record = record;
  if (!record.has_hardware()) return;
  resources.cores = UsableCores(record.hardware());
  resources.slots_are_cores = record.slots() == resources.cores &&
                              resources.cores == CountObjects(record.hardware(), v1::LEVEL_CORE);
}

void ResourceTable::SetAvailability(const std::string& node, Availability availability) {
  nodes_.at(node).availability = availability;
}

bool ResourceTable::SetHolding(JobId job, const std::string& node, Holding holding) {
  const auto found = nodes_.find(node);
  if (found == nodes_.end()) return false;
  NodeResources& resources = found->second;
  const uint32_t before = resources.used_slots;
  if (const auto held = resources.allocations.extract(job))
    resources.used_slots -= held.mapped().slots();
  if (const auto held = resources.reservations.extract(job)) resources.used_slots -= held.mapped();

  resources.used_slots += holding.allocation.slots() + holding.reserved_slots;
  if (holding.reserved_slots > 0) resources.reservations[job] = holding.reserved_slots;
  if (holding.allocation.slots() > 0 || !holding.allocation.bindings().empty())
    resources.allocations[job] = std::move(holding.allocation);
  return resources.used_slots < before;
}

}  // namespace muster::controller
