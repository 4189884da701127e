// What would become of a job if it were to start now. It changes nothing.
#pragma once

#include "controller/jobs/layout.h"
#include "controller/jobs/lifecycle.h"

namespace muster::controller {

struct Outlook {
  Admission admission = Admission::kNever;
  std::optional<Laid> laid;  // If it may start.
  absl::Status obstacle;     // If it may not.
  bool fits_with_lost_nodes = false;
};

class Planner {
 public:
  struct Options {
    Surveyor::Options nodes;
    // Starts an agent on a host that a job adds. Null if this controller has no means to.
    std::function<absl::Status(const v1::Host&)> start_agent;
  };

  Planner(const NodeTable& nodes, const Lifecycle& lifecycle, Options options)
      : nodes_(nodes),
        lifecycle_(lifecycle),
        surveyor_(nodes, options.nodes),
        start_agent_(std::move(options.start_agent)) {}

  // Fills in what a new job, which is valid, leaves to the controller.
  absl::Status Settle(v1::JobSpec& spec, const std::string& user) const;

  // Resolves the job's host names, as far as their nodes have joined.
  Outlook Consider(v1::JobSpec& spec, const LiveJob* parent, size_t jobs_ahead) const;

  // Where it would run: now, or else on idle nodes.
  absl::StatusOr<Laid> Rehearse(v1::JobSpec& spec, const std::string& user) const;

  // Its host names must have been resolved.
  absl::StatusOr<Laid> LayOnIdleNodes(const v1::JobSpec& spec) const {
    return surveyor_.Lay(spec, Surveyor::When::kIdle, /*parent=*/nullptr);
  }

  // What a queued job waits for, in words.
  std::string Lack(const v1::JobSpec& spec, size_t jobs_ahead) const;

 private:
  absl::Status SeatBeside(v1::JobSpec& spec, const std::string& user) const;

  const NodeTable& nodes_;
  const Lifecycle& lifecycle_;
  const Surveyor surveyor_;
  const std::function<absl::Status(const v1::Host&)> start_agent_;
};

}  // namespace muster::controller
