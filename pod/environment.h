// `service`, `sudo` and `env -i` clear the environment that the tools and the ranks count on.
#pragma once

#include "pod/tools.h"

namespace muster::pod {

// Those that lead the tools to their job. Without them the ranks would all run in this pod.
void RestoreToolsVariables(const Tools& tools);

// Those of the container, and at least HOME, without which Open MPI does not start.
void RestoreContainersVariables();

}  // namespace muster::pod
