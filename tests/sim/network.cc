#include "tests/sim/network.h"

#include <variant>

#include "common/rpc/daemon_methods.h"

namespace muster::sim {
namespace {

constexpr absl::Duration kLatency = absl::Milliseconds(40);
constexpr absl::Duration kRetransmission = absl::Milliseconds(200);
constexpr absl::Duration kConnectTimeout = absl::Milliseconds(1500);
constexpr absl::Duration kKeepAlive = absl::Seconds(4);

}  // namespace

class Network::End final : public rpc::Stream, public std::enable_shared_from_this<End> {
 public:
  End(Network& network, std::string own_host, std::string other_host, bool repeats)
      : host(std::move(own_host)),
        other(std::move(other_host)),
        network_(network),
        repeats_(repeats) {
    caller_ = {rpc::Role::kOwner, "user"};
    caller_host_ = other;
  }

  void Send(std::string message) override {
    if (closed()) return;
    // The first says who is calling.
    if (repeats_ && std::exchange(has_sent_, true) && network_.world_.OneIn(20)) Transmit(message);
    Transmit(std::move(message));
    life->Post([self = shared_from_this()] { self->DeliverDrained(); });
  }
  size_t queued_bytes() const override { return 0; }
  void SetPaused(bool paused) override {
    paused_ = paused;
    OnStart();
  }

  // What is on its way to this end is lost.
  void Break(absl::Duration noticed_after) {
    deaf_ = true;
    network_.world_.Later(noticed_after, [self = shared_from_this()] {
      self->Take(absl::UnavailableError("the connection broke"));
    });
  }

  // Runs `arrive` at the other end, after all that was sent before.
  void Carry(std::function<void()> arrive) {
    lane_.Pass(network_.world_, kLatency, [self = shared_from_this(), arrive = std::move(arrive)] {
      self->held_up_.push_back(arrive);
      if (self->held_up_.size() == 1) self->Cross();
    });
  }

  const std::string host;
  const std::string other;
  Life* life = nullptr;  // Set for a server when the call has arrived.
  std::weak_ptr<End> peer;

 private:
  using Packet = std::variant<std::string, absl::Status>;

  void Cross() {
    if (network_.IsCut(host, other))
      return network_.world_.Later(kRetransmission, [self = shared_from_this()] { self->Cross(); });
    for (const std::function<void()>& arrive : std::exchange(held_up_, {})) arrive();
  }

  void Transmit(Packet packet) {
    Carry([to = peer, packet = std::move(packet)] {
      if (const std::shared_ptr<End> end = to.lock(); end && !end->deaf_) end->Take(packet);
    });
  }

  void Take(Packet packet) {
    inbox_.push_back(std::move(packet));
    Deliver();
  }

  void Deliver() {
    while (started() && !paused_ && !inbox_.empty()) {
      Packet packet = std::move(inbox_.front());
      inbox_.pop_front();
      packet.index() == 0 ? DeliverMessage(std::get<0>(std::move(packet)))
                          : DeliverClosed(std::get<1>(packet));
    }
  }

  void OnStart() override {
    life->Post([self = shared_from_this()] { self->Deliver(); });
  }
  void OnClose(const absl::Status& status) override { Transmit(status); }

  Network& network_;
  const bool repeats_;
  Lane lane_;
  std::vector<std::function<void()>> held_up_;
  std::deque<Packet> inbox_;
  bool has_sent_ = false;
  bool paused_ = false;
  bool deaf_ = false;
};

class Network::Channel final : public rpc::Channel {
 public:
  Channel(Network& network, Life& client, std::string to)
      : network_(network), client_(client), to_(std::move(to)) {}

  std::shared_ptr<rpc::Stream> Open(std::string_view path) override {
    return network_.Open(client_, to_, path);
  }

 private:
  Network& network_;
  Life& client_;
  const std::string to_;
};

std::unique_ptr<rpc::Channel> Network::Dial(Life& client, const std::string& to) {
  return std::make_unique<Channel>(*this, client, to);
}

std::shared_ptr<rpc::Stream> Network::Open(Life& client, const std::string& to,
                                           std::string_view path) {
  const bool repeats =
      path == rpc::kSessionPath || path == rpc::kOutputPath || path == rpc::kLinkPath;
  const auto near = std::make_shared<End>(*this, client.host(), to, repeats);
  const auto far = std::make_shared<End>(*this, to, client.host(), repeats);
  near->life = &client;
  near->peer = far;
  far->peer = near;
  ends_.insert(ends_.end(), {near, far});
  if (IsCut(client.host(), to)) {
    near->Break(kConnectTimeout);
    far->Close(absl::UnavailableError("there is no route"));
    return near;
  }
  near->Carry([this, far, path] {
    const auto [life, router] = servers_[far->host];
    if (life == nullptr || !life->alive())
      return far->Close(absl::UnavailableError("the connection was refused"));
    far->life = life;
    router->Accept(path, far);
  });
  return near;
}

std::vector<std::shared_ptr<Network::End>> Network::OpenEnds() {
  std::erase_if(ends_, [](const std::shared_ptr<End>& end) { return end->closed(); });
  return ends_;
}

void Network::Kill(Life& life) {
  life.Kill();
  for (const std::shared_ptr<End>& end : OpenEnds()) {
    if (end->life != &life) continue;
    end->Close(absl::UnavailableError("the process has died"));
    // Some of what it has sent may not have left it.
    if (const std::shared_ptr<End> peer = end->peer.lock(); peer && world_.OneIn(2))
      peer->Break(world_.UpTo(kLatency));
  }
}

void Network::BreakSomeStream() {
  const std::vector<std::shared_ptr<End>> ends = OpenEnds();
  if (ends.empty()) return;
  const std::shared_ptr<End>& end = ends[world_.Below(ends.size())];
  world_.Note("a stream between ", end->host, " and ", end->other, " breaks");
  end->Break(world_.UpTo(absl::Seconds(1)));
  if (const std::shared_ptr<End> peer = end->peer.lock())
    peer->Break(world_.UpTo(absl::Seconds(1)));
}

bool Network::IsCut(const std::string& a, const std::string& b) const {
  return !cuts_.empty() && (cuts_.contains({a, b}) || cuts_.contains({b, a}) ||
                            cuts_.contains({a, ""}) || cuts_.contains({b, ""}));
}

void Network::Cut(const std::string& a, const std::string& b, absl::Duration duration) {
  world_.Note(a, " is cut off from ", b.empty() ? "all" : b, " for ",
              absl::FormatDuration(duration));
  const auto cut = cuts_.emplace(a, b);
  world_.Later(duration, [this, cut] { cuts_.erase(cut); });
  if (duration < kKeepAlive) return;
  // One end gives up, and the other hears of that when the cut has healed.
  for (const std::shared_ptr<End>& end : OpenEnds()) {
    const std::shared_ptr<End> peer = end->peer.lock();
    if (!peer || !IsCut(end->host, end->other) || world_.OneIn(2)) continue;
    end->Break(kKeepAlive);
    world_.Later(duration, [peer] { peer->Break(absl::Seconds(1)); });
  }
}

}  // namespace muster::sim
