// Carries messages between agents. A link is opened when it is first needed, used in both
// directions, and kept.
//
// When a link drops, routes through that agent are given up for a while: a message that was to pass
// it goes straight to its addressee. All other routes stay.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "agent/relay/link.h"
#include "agent/relay/messenger.h"
#include "common/executor.h"
#include "common/rpc/router.h"
#include "common/rpc/stream.h"

namespace muster::agent {

class Relay final : public Messenger {
 public:
  struct Handlers {
    std::function<void(const wire::Peer& origin, wire::PeerMessage)> on_message;
    // Messages to or from that node may have been lost, even if they were reported as sent.
    std::function<void(const std::string& node)> on_link_lost;
  };

  // `dialer` may be null for an agent that can have no peers.
  Relay(Executor& executor, const std::string& own_node, rpc::Dialer dialer, Handlers handlers);

  // Where peers can send answers.
  void set_own_address(const std::string& address) { self_.set_address(address); }

  void AddRoutes(rpc::Router& router);

  absl::Status Send(Route route, const wire::PeerMessage& message, Sent sent) override;

  size_t link_count() const { return links_.size(); }

 private:
  struct Held {
    std::unique_ptr<Link> link;
    wire::Peer dialled;  // Empty if the other side opened it.
  };

  void Forward(wire::Envelope& envelope, Sent sent);
  void Arrive(wire::Envelope& envelope);

  Link& LinkTo(const wire::Peer& peer);
  Link& AddLink(std::unique_ptr<rpc::Channel> channel, std::shared_ptr<rpc::Stream> stream,
                const wire::Peer& dialled);
  absl::Status OnHello(Link& link, const std::string& node);
  void OnClosed(Link& link, const absl::Status& status);
  std::list<Held>::iterator Find(const Link& link);

  Executor& executor_;
  wire::Peer self_;
  rpc::Dialer dialer_;
  Handlers handlers_;
  std::list<Held> links_;
  // Two agents that dial each other at once have two links. Each sends on one only, for order.
  std::map<std::string, Link*> sending_;
  std::map<std::string, Subscription> avoided_;
  Lifetime lifetime_{executor_};
};

}  // namespace muster::agent
