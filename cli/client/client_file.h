// The files that tell commands which cluster to use, where no flag or variable does.
#pragma once

#include <absl/status/statusor.h>

#include "common/program/settings.h"

namespace muster::cli {

// Fills in the controller and the certificate, as far as they are not given, from the user's file
// and then from the system's. INVALID_ARGUMENT names a line that is wrong.
absl::StatusOr<ConnectionFlags> WithClientFiles(ConnectionFlags flags);

}  // namespace muster::cli
