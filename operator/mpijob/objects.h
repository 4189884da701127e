// What a job's pods need around them.
#pragma once

#include "operator/mpijob/job.h"

namespace muster::mpijob {

// The host file, and a script that lists the hosts that are running.
Json HostsConfig(const Job& job, const std::vector<Json>& workers);

// It has stand-ins for the keys of ssh, and is still without its certificates.
Json Secret(const Job& job);

// Gives the pods their names in DNS. Muster does not use them, but a user's programs may.
Json HostsService(const Job& job);

// An address that is known before the launcher exists, and stays if it is replaced.
Json ControllerService(const Job& job);

}  // namespace muster::mpijob
