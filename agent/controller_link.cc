#include "agent/controller_link.h"

#include "common/log.h"
#include "common/rpc/daemon_methods.h"
#include "common/rpc/typed.h"

namespace muster::agent {
namespace {

bool IsFinal(const absl::Status& status) {
  return absl::IsAlreadyExists(status) || absl::IsPermissionDenied(status) ||
         absl::IsUnauthenticated(status) || absl::IsInvalidArgument(status) ||
         absl::IsFailedPrecondition(status);
}

}  // namespace

ControllerLink::ControllerLink(Executor& executor, std::vector<std::string> addresses,
                               rpc::Dialer dialer, Handlers handlers)
    : executor_(executor),
      addresses_(std::move(addresses)),
      dialer_(std::move(dialer)),
      handlers_(std::move(handlers)),
      jitter_(absl::ToUnixNanos(executor.Now())) {}

void ControllerLink::Dial() {
  channel_ = dialer_(addresses_[current_]);
  session_ = rpc::ScopedStream(channel_->Open(rpc::kSessionPath));
  session_->Start({.on_message = rpc::Parsing<wire::SessionResponse>(
                       *session_, std::bind_front(&ControllerLink::OnMessage, this)),
                   .on_closed = std::bind_front(&ControllerLink::OnClosed, this)});
  wire::SessionRequest message;
  *message.mutable_register_node() = handlers_.describe_node();
  message.mutable_register_node()->set_attempt(++attempts_);
  message.mutable_register_node()->set_certificate_expiry(CertificateExpiry());
  Send(message);
  timer_ = executor_.After(patience_.Next(), [this] {
    session_->Abort(absl::DeadlineExceededError("it does not answer"));
  });
}

rpc::Channel& ControllerLink::channel() {
  if (!channel_) channel_ = dialer_(addresses_[current_]);
  return *channel_;
}

void ControllerLink::Send(const wire::SessionRequest& message) {
  if (session_) session_->Send(message.SerializeAsString());
}

void ControllerLink::SendLast(const wire::SessionRequest& message, std::function<void()> done) {
  constexpr absl::Duration kPatience = absl::Seconds(1);
  after_last_ = std::move(done);
  timer_ = executor_.After(registered_ ? kPatience : absl::ZeroDuration(), after_last_);
  if (registered_) Send(message);
}

void ControllerLink::OnMessage(wire::SessionResponse& message) {
  if (after_last_) return;
  if (message.has_registered()) {
    log::Info("registered with the controller at ", addresses_[current_]);
    registered_ = true;
    patience_ = Backoff(kRegisterTimeout, kRegisterTimeout);
    backoff_.Reset();
    complaints_.clear();
    Beat(absl::Milliseconds(message.registered().heartbeat_interval_ms()));
  }
  if (message.has_heartbeat_interval_ms())
    return Beat(absl::Milliseconds(message.heartbeat_interval_ms()));
  handlers_.on_order(message);
}

void ControllerLink::Beat(absl::Duration interval) {
  timer_ = executor_.After(interval, [this, interval] {
    wire::SessionRequest message;
    message.mutable_heartbeat()->set_certificate_expiry(CertificateExpiry());
    Send(message);
    Beat(interval);
  });
}

int64_t ControllerLink::CertificateExpiry() const {
  return handlers_.certificate_expiry ? absl::ToUnixSeconds(handlers_.certificate_expiry()) : 0;
}

void ControllerLink::OnClosed(const absl::Status& status) {
  timer_.reset();
  if (std::exchange(registered_, false)) handlers_.on_lost();
  if (after_last_) return after_last_();
  const std::string& address = addresses_[current_];
  if (IsFinal(status)) {
    return handlers_.on_refused({status.code(), Cat("the controller at ", address,
                                                    " refuses this agent: ", status.message())});
  }
  const std::string complaint = Cat("no controller at ", address, ": ", status.message());
  if (std::exchange(complaints_[current_], complaint) != complaint)
    log::Warning(complaint, "; trying on");
  current_ = (current_ + 1) % addresses_.size();
  // Thousands of agents lose a controller at the same moment, and should not return at one.
  const double spread = std::uniform_real_distribution(0.5, 1.0)(jitter_);
  timer_ = executor_.After(backoff_.Next() * spread / addresses_.size(), [this] { Dial(); });
}

}  // namespace muster::agent
