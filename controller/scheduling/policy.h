// Which job starts next, and why the others wait: first come, first served. Only a job that waits
// for GPUs or for certain hosts is passed, by jobs that leave it the slots that it will need.
//
// It is pure. It has no clock, does no I/O, and changes neither the queue nor the resources.
#pragma once

#include <optional>
#include <set>

#include "controller/scheduling/offers.h"
#include "controller/scheduling/queue.h"

namespace muster::controller {

// What would become of a job if it were to start now.
struct Decision {
  JobId job{};
  Admission admission = Admission::kNever;
  std::optional<Allocation> allocation;            // If it may start.
  absl::Status obstacle;                           // If it may not.
  std::optional<wire::PlacementRequest> resolved;  // If all its hosts are nodes.
  bool gives_up = false;                           // It has waited for as long as it may.
};

class Policy {
 public:
  explicit Policy(PlacementDefaults defaults) : defaults_(std::move(defaults)) {}

  // How far one pass through the queue has got.
  struct Pass {
    JobId last_urgent{};
    std::optional<std::set<JobId>> heads;  // Of the lanes that are yet to be looked at.
    std::optional<Queue::Lane> last_lane;
    SlotsByNode withheld;
    int passed = 0;
  };

  // For the next job in turn that has a reason to wait no longer as it does. The caller acts on
  // that, and asks again with the same `pass`.
  std::optional<Decision> Next(const Queue& queue, const ResourceTable& resources,
                               Pass& pass) const;

  // For one job, wherever it is. An urgent one is behind no other.
  Decision Consider(const QueuedJob& job, const ResourceTable& resources, bool behind_others,
                    const SlotsByNode* withheld = nullptr) const;

  // Where a job without a parent would run: now, or else on idle nodes.
  absl::StatusOr<Allocation> Plan(wire::PlacementRequest request,
                                  const ResourceTable& resources) const;

  // The size of a job that gives none.
  absl::StatusOr<uint64_t> NaturalSize(wire::PlacementRequest request,
                                       const ResourceTable& resources) const;

  // What a queued job waits for, in words.
  std::string Explain(const QueuedJob& job, const ResourceTable& resources,
                      size_t jobs_ahead) const;

 private:
  std::optional<Decision> NextUrgent(const Queue& queue, const ResourceTable& resources,
                                     Pass& pass) const;

  const PlacementDefaults defaults_;
};

absl::Status CannotFit(std::string_view why);

}  // namespace muster::controller
