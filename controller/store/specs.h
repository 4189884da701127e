// How a job's spec is stored: once, and apart from the record that changes.
#pragma once

#include <vector>

#include "common/job_model.h"
#include "controller/store/store.h"
#include "muster/internal/v1/records.pb.h"

namespace muster::controller {

// The spec, and then its files and input if it has any. Those go when the job finishes.
std::vector<Store::Write> WritesOfSpec(JobId id, v1::JobSpec spec);

// The part of a spec that placement reads, as the user gave it.
wire::PlacementRequest RequestOf(const v1::JobSpec& spec);

}  // namespace muster::controller
