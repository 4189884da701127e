// Which hosts are to get an agent.
#pragma once

#include <vector>

#include "muster/v1/job.pb.h"

namespace muster::cli {

bool IsOwnHost(const v1::Host& host);

// Those that a job needs an agent on.
std::vector<v1::Host> HostsNamedIn(const v1::JobSpec& spec);
// Each host of the list once, with its slots added up.
std::vector<v1::Host> MergeHosts(const std::vector<v1::Host>& list);

}  // namespace muster::cli
