// The agent's session with the controller. It dials until it gets through, and again whenever the
// session is lost. Each session begins with the agent's full state, so nothing is queued meanwhile.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "common/backoff.h"
#include "common/executor.h"
#include "common/job_model.h"
#include "common/rpc/stream.h"
#include "muster/internal/v1/control.pb.h"

namespace muster::agent {

class ControllerLink {
 public:
  struct Handlers {
    std::function<wire::Register()> describe_node;
    std::function<void(wire::SessionResponse&)> on_order;
    // The controller has refused this agent for a reason that another try would not change.
    std::function<void(const absl::Status&)> on_refused;
    std::function<absl::Time()> certificate_expiry;  // Null without TLS.
    std::function<void()> on_lost = [] {};  // A session in which it had registered has ended.
  };

  // The addresses are tried in turn.
  ControllerLink(Executor& executor, std::vector<std::string> addresses, rpc::Dialer dialer,
                 Handlers handlers);

  void Start() { Dial(); }

  // For a controller that starts at the same time, behind an address that swallows packets until
  // it is routed. TCP would send its second one only after a second.
  void BeImpatientAtFirst() { patience_ = Backoff(absl::Milliseconds(125), kRegisterTimeout); }

  bool registered() const { return registered_; }

  // Dropped if there is no session.
  void Send(const wire::SessionRequest& message);

  // Calls `done` once the controller has ended the session in answer, or seems not to. After that
  // it dials no more.
  void SendLast(const wire::SessionRequest& message, std::function<void()> done);

  // For other streams to the same controller.
  rpc::Channel& channel();

 private:
  static constexpr absl::Duration kRegisterTimeout = absl::Seconds(10);

  void Dial();
  void OnMessage(wire::SessionResponse& message);
  void OnClosed(const absl::Status& status);
  void Beat(absl::Duration interval);
  int64_t CertificateExpiry() const;

  Executor& executor_;
  const std::vector<std::string> addresses_;
  rpc::Dialer dialer_;
  Handlers handlers_;

  size_t current_ = 0;
  bool registered_ = false;
  uint64_t attempts_ = absl::ToUnixMicros(executor_.Now());  // Above those of earlier agents.
  std::unique_ptr<rpc::Channel> channel_;
  rpc::ScopedStream session_;
  Subscription timer_;  // Whichever is next: a dial, the deadline of registering, or a heartbeat.
  std::function<void()> after_last_;
  Backoff patience_{kRegisterTimeout, kRegisterTimeout};
  Backoff backoff_{absl::Milliseconds(50), absl::Milliseconds(500)};
  std::minstd_rand jitter_;
  std::map<size_t, std::string> complaints_;  // The last about each address.
};

}  // namespace muster::agent
