// What the parts of the exchange share.
#pragma once

#include <functional>
#include <string>

#include "agent/exchange/job_data.h"
#include "agent/relay/messenger.h"
#include "common/executor.h"

namespace muster::agent {

struct ExchangeOptions {
  // A fence of this many ranks or more carries no data, and gets fetch it instead. Below it, a node
  // takes a few MiB in one message, which beats asking for even a part of it rank by rank.
  uint32_t modex_cutoff = 4096;

  // The children of each agent in a tree. A parent sends to them in turn, so more of them cost as
  // much as the hops that they save: see docs/performance.md.
  uint32_t tree_width = 8;

  // In a job of more nodes, fetches pass a third, so that no agent needs a link to every other.
  uint32_t max_direct_nodes = 256;
};

struct ExchangeContext {
  Executor& executor;
  Messenger& messenger;
  std::string own_node;
  ExchangeOptions options;

  // A local rank has exited without entering a fence. Returns whether that ends its job.
  std::function<bool(const JobData&, Rank)> on_desertion;
  // One has completed, that long after the first local rank entered it. May be null.
  std::function<void(absl::Duration)> on_fence;
};

}  // namespace muster::agent
