// The commands of musterd, after their command lines have been read.
#pragma once

#include <absl/status/status.h>

#include <optional>
#include <string>
#include <vector>

#include "common/log.h"
#include "common/program/settings.h"
#include "operator/operator.h"

namespace muster::daemon {

struct WatchFlags {
  std::string metrics;
  log::Level log_level = log::Level::kInfo;
  log::Format log_format = log::Format::kText;
};
struct ControllerFlags {
  WatchFlags watch;
  std::string listen;
  std::string state;
  std::string etcd_certs;
  std::string policy;
  std::vector<std::string> pools;
  absl::Duration node_timeout = kDefaultNodeTimeout;
  uint64_t keep_jobs = 0;  // In these four, 0 keeps the default.
  uint64_t keep_output_bytes = 0;
  uint64_t name_quota_bytes = 0;
  uint64_t etcd_quota_bytes = 0;
  bool in_mpijob = false;
};
struct AgentFlags {
  WatchFlags watch;
  std::string listen;
  std::string run_directory;
  std::string name;
  uint32_t slots = 0;
  std::optional<double> keeper_grace_seconds;
  std::optional<uint32_t> modex_cutoff;
  std::optional<uint32_t> tree_width;
  std::optional<uint32_t> max_direct_nodes;
  bool sidecar = false;
  bool allow_root = false;
  std::vector<std::string> users;
  std::vector<std::string> pass_env;
  std::vector<std::string> labels;
  std::string memory;
  std::string health_check;
  absl::Duration health_interval = absl::Minutes(1);
  bool in_mpijob = false;
};
absl::Status RunController(const ConnectionFlags& flags, const ControllerFlags& controller);
absl::Status RunAgent(const ConnectionFlags& flags, const AgentFlags& agent);

struct OperatorFlags {
  WatchFlags watch;
  mpijob::OperatorOptions options;
};
absl::Status RunOperator(const OperatorFlags& flags);

struct CopyFlags {
  std::string from;
  std::string to;
  std::string etcd_certs;
  bool insecure = false;
};
absl::Status CopyStore(const CopyFlags& flags);

}  // namespace muster::daemon
