#include "agent/relay/relay.h"

#include <algorithm>

#include "common/log.h"
#include "common/rpc/daemon_methods.h"
#include "common/text.h"

namespace muster::agent {
namespace {

// After this a route through an agent whose link dropped is tried again.
constexpr absl::Duration kAvoidance = absl::Seconds(30);

// For the origin and the hops.
constexpr size_t kEnvelopeAllowanceBytes = 1 << 20;

void MakeDirect(wire::Envelope& envelope) {
  envelope.mutable_path()->DeleteSubrange(0, envelope.path_size() - 1);
}

}  // namespace

Relay::Relay(Executor& executor, const std::string& own_node, rpc::Dialer dialer, Handlers handlers)
    : executor_(executor), dialer_(std::move(dialer)), handlers_(std::move(handlers)) {
  self_.set_name(own_node);
}

void Relay::AddRoutes(rpc::Router& router) {
  router.Add(rpc::kLinkPath, rpc::Role::kAgent, [this](std::shared_ptr<rpc::Stream> stream) {
    AddLink(nullptr, std::move(stream), {});
  });
}

absl::Status Relay::Send(Route route, const wire::PeerMessage& message, Sent sent) {
  const auto is_valid = [&](const wire::Peer& hop) {
    return hop.name() == self_.name() || (dialer_ && !hop.name().empty() && !hop.address().empty());
  };
  if (route.empty() || !std::ranges::all_of(route, is_valid)) {
    return absl::InvalidArgumentError("the route has a peer without a name or an address");
  }
  if (message.kind_case() == wire::PeerMessage::KIND_NOT_SET) {
    return absl::InvalidArgumentError("the message is of no kind");
  }
  if (const size_t bytes = message.ByteSizeLong();
      bytes > Link::kMaxEnvelopeBytes - kEnvelopeAllowanceBytes) {
    return absl::ResourceExhaustedError(Cat("a message of ", bytes, " bytes is above 1 GiB"));
  }
  wire::Envelope envelope;
  *envelope.mutable_origin() = self_;
  for (wire::Peer& hop : route) *envelope.add_path() = std::move(hop);
  message.SerializeToString(envelope.mutable_message());
  Forward(envelope, std::move(sent));
  return absl::OkStatus();
}

void Relay::Forward(wire::Envelope& envelope, Sent sent) {
  if (envelope.path_size() > 1 && avoided_.contains(envelope.path(0).name())) MakeDirect(envelope);
  if (envelope.path(0).name() == self_.name()) {
    return lifetime_.Post([this, sent = std::move(sent), envelope = std::move(envelope)]() mutable {
      if (sent) sent(absl::OkStatus());
      Arrive(envelope);
    });
  }
  Link& link = LinkTo(envelope.path(0));
  std::string bytes = envelope.SerializeAsString();
  if (envelope.path_size() == 1) return link.Send(std::move(bytes), std::move(sent));
  link.Send(std::move(bytes), [this, sent = std::move(sent),
                               envelope = std::move(envelope)](const absl::Status& status) mutable {
    if (status.ok()) return sent ? sent(status) : void();
    MakeDirect(envelope);
    Forward(envelope, sent);
  });
}

void Relay::Arrive(wire::Envelope& envelope) {
  // The sender has dialled an address that is another node's, and learns that from our hello.
  if (envelope.path(0).name() != self_.name()) return;
  if (envelope.path_size() > 1) {
    envelope.mutable_path()->DeleteSubrange(0, 1);
    return Forward(envelope, nullptr);
  }
  wire::PeerMessage message;
  if (!message.ParseFromString(std::exchange(*envelope.mutable_message(), {}))) {
    return log::Warning("dropped a malformed message from ", envelope.origin().name());
  }
  handlers_.on_message(envelope.origin(), std::move(message));
}

Link& Relay::LinkTo(const wire::Peer& peer) {
  Link*& link = sending_[peer.name()];
  if (link == nullptr) {
    std::unique_ptr<rpc::Channel> channel = dialer_(peer.address());
    std::shared_ptr<rpc::Stream> stream = channel->Open(rpc::kLinkPath);
    link = &AddLink(std::move(channel), std::move(stream), peer);
  }
  return *link;
}

Link& Relay::AddLink(std::unique_ptr<rpc::Channel> channel, std::shared_ptr<rpc::Stream> stream,
                     const wire::Peer& dialled) {
  auto link =
      std::make_unique<Link>(executor_, self_.name(), std::move(channel), std::move(stream),
                             Link::Handlers{.on_hello = std::bind_front(&Relay::OnHello, this),
                                            .on_envelope = std::bind_front(&Relay::Arrive, this),
                                            .on_closed = std::bind_front(&Relay::OnClosed, this)});
  Link& added = *link;
  links_.push_back({std::move(link), dialled});
  return added;
}

std::list<Relay::Held>::iterator Relay::Find(const Link& link) {
  return std::ranges::find(links_, &link, [](const Held& held) { return held.link.get(); });
}

absl::Status Relay::OnHello(Link& link, const std::string& node) {
  const std::string& expected = Find(link)->dialled.name();
  if (!expected.empty() && node != expected) {
    return absl::FailedPreconditionError(Cat("the agent there is ", node, ", not ", expected));
  }
  if (expected.empty() && (node.empty() || !link.caller().MayBeNode(node))) {
    return absl::PermissionDeniedError(
        Cat("the certificate of '", link.caller().CommonName(), "' is not for node '", node, "'"));
  }
  if (node == self_.name()) return absl::OkStatus();  // Our own dial, which is about to fail.
  sending_.try_emplace(node, &link);
  avoided_.erase(node);
  return absl::OkStatus();
}

void Relay::OnClosed(Link& link, const absl::Status& status) {
  const auto place = Find(link);
  const Held held = std::move(*place);
  links_.erase(place);
  const std::string node = link.node().empty() ? held.dialled.name() : link.node();
  if (node.empty()) return log::Warning("refused a link: ", status.message());
  if (node == self_.name()) return;
  if (const auto found = sending_.find(node); found != sending_.end() && found->second == &link) {
    sending_.erase(found);
    // The other side's dial may have got through where ours did not.
    for (const Held& other : links_) {
      if (other.link->node() == node) sending_[node] = other.link.get();
    }
  }
  if (!avoided_.contains(node)) log::Info("no link to ", node, ": ", status.message());
  avoided_[node] = executor_.After(kAvoidance, [this, node] { avoided_.erase(node); });
  if (!link.node().empty()) handlers_.on_link_lost(node);
}

}  // namespace muster::agent
