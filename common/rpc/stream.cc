#include "common/rpc/stream.h"

#include <utility>

namespace muster::rpc {

constexpr const char* kUnreachedMark = "muster/unreached";

absl::Status Unreached(const std::string& cause) {
  absl::Status status = absl::UnavailableError(cause);
  status.SetPayload(kUnreachedMark, {});
  return status;
}

bool IsUnreached(const absl::Status& status) {
  return status.GetPayload(kUnreachedMark).has_value();
}

void Stream::Start(Handlers handlers) {
  if (closed_) return;
  handlers_ = std::make_shared<Handlers>(std::move(handlers));
  OnStart();
}

void Stream::Close(const absl::Status& status) {
  if (std::exchange(closed_, true)) return;
  // The handlers may hold the last reference to this stream.
  const std::shared_ptr<Handlers> dropped = std::move(handlers_);
  OnClose(status);
}

void Stream::Abort(const absl::Status& status) {
  const std::shared_ptr<Handlers> handlers = handlers_;
  Close(status);
  if (handlers && handlers->on_closed) handlers->on_closed(status);
}

// Each of these holds on to the handlers, since the one that runs may close the stream.
void Stream::DeliverMessage(std::string message) {
  const std::shared_ptr<Handlers> handlers = handlers_;
  if (handlers && handlers->on_message) handlers->on_message(std::move(message));
}

void Stream::DeliverDrained() {
  const std::shared_ptr<Handlers> handlers = handlers_;
  if (handlers && handlers->on_drained) handlers->on_drained();
}

void Stream::DeliverClosed(const absl::Status& status) {
  closed_ = true;
  const std::shared_ptr<Handlers> handlers = std::move(handlers_);
  if (handlers && handlers->on_closed) handlers->on_closed(status);
}

}  // namespace muster::rpc
