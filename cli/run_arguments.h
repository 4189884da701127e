// The command line of `muster run` and `muster submit`. It is mpirun's grammar, which no option
// library parses: options take one or two dashes, everything after a program is that program's, and
// a lone colon begins the next program.
#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string>
#include <vector>

#include "cli/settings.h"
#include "muster/v1/job.pb.h"

namespace muster::cli {

struct RunArguments {
  v1::JobSpec spec;  // Without the caller's environment.
  ConnectionFlags connection;
  bool help = false;
  std::vector<std::string> warnings;
};

// INVALID_ARGUMENT names the word that is wrong. `directory` is what relative paths are meant from.
absl::StatusOr<RunArguments> ParseRunArguments(std::span<const std::string> words,
                                               const std::string& directory);

std::string RunUsage(std::string_view command);

}  // namespace muster::cli
