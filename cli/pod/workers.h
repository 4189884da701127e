// An MPIJob's workers, which may start long before or after its launcher.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/commands/launch.h"

namespace muster::cli::pod {

// Those of the job's host file as it is now. Only the launcher has one.
std::vector<std::string> ListedWorkers();

// The name by which this pod's agent goes. On the host's network, that is not the host's name.
std::string OwnNode();

// Waits without limit until the controller answers and the nodes of `wanted` are up, and gives the
// launch the client that got through. Hosts that its spec names by address get their nodes' names.
// `wanted` is asked again now and then, because the job may be scaled meanwhile.
absl::Status AwaitWorkers(Launch& launch, const std::function<std::vector<std::string>()>& wanted);

}  // namespace muster::cli::pod
