// Whether one job fits on the nodes, and where. It is pure, and knows nothing of other waiting
// jobs.
#pragma once

#include <optional>

#include "controller/scheduling/offers.h"

namespace muster::controller {

// What would become of a job if it were to start now.
struct Decision {
  JobId job{};
  Admission admission = Admission::kNever;
  std::optional<Assignment> assignment;            // If it may start.
  absl::Status obstacle;                           // If it may not.
  std::optional<wire::PlacementRequest> resolved;  // If all its hosts are nodes.
  bool has_room = false;  // For as many ranks, though maybe not the right room.
  bool hopeless = false;  // Even if lost nodes come back, and upgrades end.
};

class Fit {
 public:
  // The job takes nothing that the `forecast` has for others.
  Fit(const QueuedJob& job, const ResourceTable& resources, const PlacementDefaults& defaults,
      Forecast* forecast = nullptr);
  Fit(const Fit&) = delete;

  Decision Decide(bool behind_others) const;

  // Where it would run: now, or else on idle nodes.
  absl::StatusOr<Assignment> Plan() const;
  // Its size, if it gives none.
  absl::StatusOr<uint64_t> NaturalSize() const;
  // One for each image that has room for it.
  std::vector<Need> Needs() const;
  // What it waits for, in words. Empty if it could start.
  std::string Explain(size_t jobs_ahead) const;

 private:
  // With one image, and what there is of that.
  std::pair<Offers, Supply> BestOffers() const;

  wire::PlacementRequest request_;
  absl::Status resolution_;
  std::vector<Offers> choices_;
};

absl::Status CannotFit(std::string_view why);
// The `why` of that, or the message of another status.
std::string ReasonOf(const absl::Status& obstacle);

}  // namespace muster::controller
