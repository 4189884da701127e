// A job's pods: the user's templates, with Muster added.
#pragma once

#include "operator/mpijob/job.h"
#include "operator/mpijob/settings.h"

namespace muster::mpijob {

// `controller_ip` is that of the controller's Service.
Json WorkerPod(const Job& job, const Settings& settings, int64_t index,
               const std::string& controller_ip);

// A batch Job, so that Kubernetes retries it and ends it also while no operator runs.
Json LauncherJob(const Job& job, const Settings& settings);

}  // namespace muster::mpijob
