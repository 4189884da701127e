// The gateway: OpenPMIx's server library for the ranks of one job on one node, for clients that the
// shim cannot replace. To the agent it is those ranks. Most of what the library asks of its host is
// a call of the shim, made in the asking rank's session.
#pragma once

#include <string>
#include <vector>

#include "agent/keeper/gateway_brief.h"
#include "common/base/segment.h"

namespace muster::gateway {

// Serves from now on, on other threads. Returns the variables, as NAME=VALUE, by which ranks find
// it.
std::vector<std::string> Serve(const keeper::GatewayBrief& brief, segment::Reader& segment);

}  // namespace muster::gateway
