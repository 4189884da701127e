// What runs on the other hosts: an agent that lasts as long as whoever has started it.
#pragma once

#include <absl/status/status.h>

#include <string>

namespace muster::cli {

// Without a file, its configuration is on stdin.
absl::Status RunRemoteAgent(const std::string& config_file);

}  // namespace muster::cli
