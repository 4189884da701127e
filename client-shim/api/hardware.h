// The keys about a rank's place in its node that follow from the topology and from other keys.
#pragma once

#include "client-shim/client/session.h"

namespace muster::shim {

// Nothing for any other key.
std::optional<Finding> DeriveHardwareKey(Session& session, const Question& question);

}  // namespace muster::shim
