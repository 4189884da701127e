// Those parameters of Open MPI that steer its launcher. Each stands for an option.
#pragma once

#include "cli/dialects/line.h"

namespace muster::cli {

// Puts their options before the line's own, unless those say something of the same matter. Among
// parameters, --mca wins over the environment, that over the user's files, and those over the
// site's.
absl::Status AddOptionsOfParameters(Line& line);

}  // namespace muster::cli
