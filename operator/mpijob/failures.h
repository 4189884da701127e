// What has gone wrong in a job's pods, in words. Each is empty if nothing has.
#pragma once

#include "operator/mpijob/job.h"

namespace muster::mpijob {

struct Failure {
  std::string words;
  absl::Time time = absl::InfinitePast();
  bool is_leaving = false;    // Its pod is being deleted.
  bool may_be_meant = false;  // A script may end its workers, and have a little left to do.

  explicit operator bool() const { return !words.empty(); }
};

// The launcher's latest. Its words are mpirun's, which name rank, pod and cause.
Failure LauncherFailure(const Observed& observed);

// The first of a worker that will not run again.
Failure LostWorker(const Job& job, const Observed& observed);

// The workers' first few, also of containers that have been restarted.
std::string WorkerFailures(const Job& job, const Observed& observed);

// Those that are being deleted, and not because the job has been given fewer workers.
std::vector<const Json*> LeavingPods(const Job& job, const Observed& observed);

// Who is taking one of those away, such as a scheduler that preempts it.
std::string Disruption(const Job& job, const Observed& observed);

// Why a pod does not start, such as an image that cannot be pulled.
std::string Obstacle(const Observed& observed);

}  // namespace muster::mpijob
