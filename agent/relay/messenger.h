// Sending to other agents, as the exchange sees it.
#pragma once

#include <absl/status/status.h>

#include <functional>
#include <vector>

#include "common/job_model.h"
#include "muster/internal/v1/relay.pb.h"

namespace muster::agent {

// The agents that a message passes, with its addressee last: alone for a direct message, or after
// the hops on the way.
using Route = std::vector<wire::Peer>;

class Messenger {
 public:
  using Sent = std::function<void(const absl::Status&)>;

  virtual ~Messenger() = default;

  // Refuses a message of no kind, one that is too large, and a route that is empty or has a hop
  // without a name. Otherwise `sent`, which may be null, later says whether the message has left
  // this node; it never runs inside the call. Messages by the same route arrive in order.
  virtual absl::Status Send(Route route, const wire::PeerMessage& message, Sent sent) = 0;
};

}  // namespace muster::agent
