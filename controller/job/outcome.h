// What is recorded of a job once it has finished. Pure functions.
#pragma once

#include "controller/job/job.h"

namespace muster::controller {

// What its nodes have reported so far, with one entry for each way to end.
RankEndings EndingsOf(const Job& job);

v1::Job OutcomeOf(const Job& job, absl::Time now);

// "rank 2", or "ranks 0-1,3". A long list is cut short.
std::string NameRanks(const RankSet& ranks);

}  // namespace muster::controller
