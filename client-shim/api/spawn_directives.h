// The arguments of PMIx_Spawn, in the words that the agent takes.
#pragma once

#include "client-shim/client/session.h"
#include "client-shim/values/directives.h"
#include "common/base/dynamic_protocol.h"

namespace muster::shim {

// Says on stderr what is wrong, since MPI has one error for every failed spawn.
pmix_status_t ReadSpawn(const Session& session, const Directives& of_job,
                        std::span<const pmix_app_t> apps, local::Spawn& spawn);

}  // namespace muster::shim
