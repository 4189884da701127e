// The input that goes with a submitted job.
#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace muster::cli {

// All that has been redirected to this command's stdin. It is empty if stdin is a terminal, or is
// the caller's own, as in a `while read` loop; nothing is then taken from it. INVALID_ARGUMENT if
// it is longer than a job can carry.
absl::StatusOr<std::string> ReadRedirectedInput();

}  // namespace muster::cli
