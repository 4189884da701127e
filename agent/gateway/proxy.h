// Passes the callers of a job's standby port on to OpenPMIx, which insists on a port of its own.
#pragma once

#include <cstdint>

#include "agent/keeper/standby_port.h"

namespace muster::gateway {

[[noreturn]] void ServeStandbyPort(const keeper::StandbyPort& standby, uint16_t server_port);

}  // namespace muster::gateway
