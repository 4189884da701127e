// Spares MPI libraries their search for devices that are not there, which is most of their start.
// The library must end up with the transports that it would have had, so any doubt leaves it alone.
#pragma once

#include <vector>

#include "agent/keeper/environment.h"
#include "agent/keeper/program_kind.h"

namespace muster::keeper {

// Whether this machine has no fabric, no GPU, and nothing else that a transport registers memory
// with.
bool LacksDevices();

// For a job whose nodes all lack them. None replaces a variable of the `environment`.
std::vector<EnvironmentEdit> SettingsAgainstProbing(const ProgramKind& kind,
                                                    const Environment& environment,
                                                    const std::string& job_directory);

}  // namespace muster::keeper
