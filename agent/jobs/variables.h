// The environment of ranks, as edits to that of their node.
#pragma once

#include <vector>

#include "agent/jobs/launch_plan.h"

namespace muster::agent {

inline bool UsesShim(const v1::JobSpec& spec) {
  return spec.pmi() != v1::PMI_NONE && spec.pmi() != v1::PMI_WIRE;
}
inline bool UsesWire(const v1::JobSpec& spec) {
  return spec.pmi() == v1::PMI_UNSPECIFIED || spec.pmi() == v1::PMI_WIRE;
}

using Edits = std::vector<keeper::EnvironmentEdit>;

// Only what the caller has passed on or asked for.
Edits AskedVariables(const v1::JobSpec& spec, const v1::App& app);

// A rank gets all three, in this order.
Edits JobVariables(const wire::LaunchJob& launch, const JobData& job, const JobUser& user,
                   const LaunchSite& site);
Edits AppVariables(const wire::LaunchJob& launch, const JobData& job, const LaunchSite& site,
                   size_t index);
Edits RankVariables(const v1::JobSpec& spec, Rank rank, size_t local_rank);

}  // namespace muster::agent
