#include "bench/scale/network.h"

#include <list>

namespace muster::scale {

class Network::End final : public rpc::Stream {
 public:
  End(const Costs& costs, Process& process, Traffic& traffic, absl::Time open_at)
      : costs_(costs), process_(process), traffic_(traffic), open_at_(open_at) {
    caller_ = rpc::Identity::Owner();
  }

  std::shared_ptr<End> peer;

  void Send(std::string message) override {
    ++traffic_.messages;
    traffic_.bytes += message.size();
    const absl::Duration half = (costs_.message + costs_.mebibyte * message.size() / (1 << 20)) / 2;
    process_.Charge(half);
    Carry([to = peer.get(), half, message = std::move(message)]() mutable {
      to->process_.Charge(half);
      to->inbox_.push_back(std::move(message));
      to->Deliver();
    });
    process_.Post([this] { DeliverDrained(); });
  }
  size_t queued_bytes() const override { return 0; }
  void SetPaused(bool paused) override {
    paused_ = paused;
    OnStart();
  }

  void Carry(std::function<void()> arrive) {
    peer->process_.At(std::max(process_.Now(), open_at_) + costs_.latency, std::move(arrive));
  }

 private:
  void OnStart() override {
    process_.Post([this] { Deliver(); });
  }
  void OnClose(const absl::Status& status) override {
    Carry([to = peer.get(), status] { to->DeliverClosed(status); });
  }

  void Deliver() {
    for (; started() && !paused_ && !inbox_.empty(); inbox_.pop_front())
      DeliverMessage(std::move(inbox_.front()));
  }

  const Costs& costs_;
  Process& process_;
  Traffic& traffic_;
  const absl::Time open_at_;
  std::list<std::string> inbox_;
  bool paused_ = false;
};

class Network::Connection final : public rpc::Channel {
 public:
  Connection(const Costs& costs, Process& caller, Server server, Traffic& traffic)
      : costs_(costs), caller_(caller), server_(server), traffic_(traffic) {
    constexpr int kHandshakeTrips = 6;  // There and back for TCP, TLS and HTTP/2.
    ++traffic.connections;
    caller.Charge(costs.connection / 2);
    server.process->At(caller.Now() + costs.latency,
                       [&costs, server] { server.process->Charge(costs.connection / 2); });
    open_at_ = caller.Now() + kHandshakeTrips * costs.latency;
  }

  // The two ends keep each other for good.
  std::shared_ptr<rpc::Stream> Open(std::string_view path) override {
    const auto near = std::make_shared<End>(costs_, caller_, traffic_, open_at_);
    near->peer = std::make_shared<End>(costs_, *server_.process, traffic_, open_at_);
    near->peer->peer = near;
    near->Carry([router = server_.router, path = std::string(path), far = near->peer] {
      router->Accept(path, far);
    });
    return near;
  }

 private:
  const Costs& costs_;
  Process& caller_;
  const Server server_;
  Traffic& traffic_;
  absl::Time open_at_;
};

std::unique_ptr<rpc::Channel> Network::Dial(Process& caller, const std::string& address,
                                            Traffic& traffic) {
  return std::make_unique<Connection>(costs_, caller, servers_.at(address), traffic);
}

}  // namespace muster::scale
