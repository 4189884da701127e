// What stands in for sshd in a worker: the keeper, which starts ranks in that container.
#pragma once

#include "pod/sshd_ports.h"
#include "pod/tools.h"

namespace muster::pod {

// Takes sshd's options, and heeds those that say whether and where to run. Returns the exit status.
int Sshd(const Tools& tools, int argc, char** argv);

// Returns 0 at once, also if the container has a keeper already.
int StartKeeperInBackground(const Tools& tools, const SshdPorts& ports = {});

}  // namespace muster::pod
