// What is recorded of a job once it has finished. Pure functions.
#pragma once

#include "controller/jobs/live_job.h"

namespace muster::controller {

// What its nodes have reported so far, with one entry for each way to end.
Endings EndingsOf(const LiveJob& job);

v1::Job OutcomeOf(const LiveJob& job, absl::Time now);

// "rank 2", or "ranks 0-1,3". A long list is cut short.
std::string NameRanks(const RankSet& ranks);

}  // namespace muster::controller
