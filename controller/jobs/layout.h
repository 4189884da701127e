// Lays a job that has been admitted over the nodes as they are now.
#pragma once

#include <set>
#include <string>

#include "controller/jobs/live_job.h"
#include "controller/nodes/node_table.h"

namespace muster::controller {

// The nodes that the job is confined to. None if any of its apps may run anywhere.
std::set<std::string> HostsOf(const v1::JobSpec& spec);

// A job with a `parent` begins on the node where that one's ranks stopped.
wire::Layout Lay(const v1::JobSpec& spec, const NodeTable& nodes, const LiveJob* parent);

}  // namespace muster::controller
