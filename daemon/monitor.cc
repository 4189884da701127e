#include "daemon/monitor.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/acceptor.h"
#include "common/check.h"
#include "common/log.h"
#include "common/net/tcp_socket.h"
#include "common/rpc/address.h"
#include "daemon/prometheus.h"

namespace muster::daemon {
namespace {

constexpr int kHttpTimeoutSeconds = 10;
constexpr int kMaxHttpHeaderBytes = 16 << 10;
// Anyone may connect, and must not be able to use up the daemon's descriptors.
constexpr size_t kMaxConnections = 64;

ino_t InodeOf(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

// libevent would try again at once, for as long as descriptors are lacking.
void PauseListener(evconnlistener* listener, void* /*server*/) {
  const timeval pause = absl::ToTimeval(kAcceptPause);
  const auto resume = [](int /*fd*/, int16_t /*what*/, void* paused) {
    evconnlistener_enable(static_cast<evconnlistener*>(paused));
  };
  if (event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume, listener,
                      &pause) == 0)
    evconnlistener_disable(listener);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Monitor>> Monitor::Start(EventLoop& loop,
                                                        const std::string& address) {
  if (address.empty()) return nullptr;
  absl::StatusOr<rpc::Address> parsed = rpc::Address::Parse(address);
  if (!parsed.ok() || parsed->is_unix())
    return absl::InvalidArgumentError(Cat("--metrics needs HOST:PORT, not '", address, "'"));

  if (IsHiddenByLoopback(parsed->host)) parsed->host = "0.0.0.0";
  absl::StatusOr<Listeners> listeners = ListenTcp(*parsed);
  if (!listeners.ok())
    return absl::FailedPreconditionError(
        Cat("cannot serve metrics on ", address, ": ", listeners.status().message()));
  std::unique_ptr<Monitor> monitor(new Monitor(loop, MakePrometheusMetrics()));
  for (Fd& socket : listeners->sockets) {
    evhttp_bound_socket* bound =
        evhttp_accept_socket_with_handle(monitor->server_.get(), socket.Release());
    MUSTER_CHECK(bound != nullptr);
    evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(bound), PauseListener);
  }
  parsed->port = listeners->port;
  log::Info("serving metrics on ", parsed->ToString());
  return monitor;
}

Monitor::Monitor(EventLoop& loop, std::unique_ptr<Metrics> metrics)
    : loop_(loop), metrics_(std::move(metrics)), server_(evhttp_new(loop.base()), evhttp_free) {
  event_set_log_callback(
      [](int /*severity*/, const char* text) { log::Debug("libevent: ", text); });
  evhttp_set_timeout(server_.get(), kHttpTimeoutSeconds);
  evhttp_set_max_headers_size(server_.get(), kMaxHttpHeaderBytes);
  evhttp_set_max_body_size(server_.get(), 0);
  evhttp_set_allowed_methods(server_.get(), EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
  evhttp_set_default_content_type(server_.get(), "text/plain; version=0.0.4; charset=utf-8");
  evhttp_set_gencb(
      server_.get(),
      [](evhttp_request* request, void* self) { static_cast<Monitor*>(self)->Answer(request); },
      this);
  evhttp_set_bevcb(
      server_.get(),
      [](event_base* /*base*/, void* self) { return static_cast<Monitor*>(self)->Accept(); }, this);
}

// libevent gives it its socket afterwards.
bufferevent* Monitor::Accept() {
  bufferevent* connection = bufferevent_socket_new(loop_.base(), -1, 0);
  if (connection == nullptr) return nullptr;
  bufferevent_incref(connection);
  const std::shared_ptr<bufferevent> held(connection, bufferevent_decref);
  lifetime_.Post([this, held] { Admit(bufferevent_getfd(held.get())); });
  return connection;
}

// The oldest makes room, so that a probe always gets in.
void Monitor::Admit(int fd) {
  std::erase_if(latest_, [](const Connection& each) { return InodeOf(each.fd) != each.inode; });
  latest_.push_back({fd, InodeOf(fd)});
  if (latest_.size() <= kMaxConnections) return;
  shutdown(latest_.front().fd, SHUT_RDWR);
  latest_.pop_front();
}

void Monitor::Answer(evhttp_request* request) {
  const auto reply = [request](int code, const std::string& text) {
    if (evhttp_request_get_command(request) == EVHTTP_REQ_GET)
      evbuffer_add(evhttp_request_get_output_buffer(request), text.data(), text.size());
    evhttp_send_reply(request, code, nullptr, nullptr);
  };
  const std::string_view target = evhttp_request_get_uri(request);
  const std::string_view path = target.substr(0, target.find('?'));
  if (path == "/metrics") return reply(HTTP_OK, metrics_->Render());
  if (path == "/healthz") return reply(HTTP_OK, "alive\n");
  if (path != "/readyz") return reply(HTTP_NOTFOUND, "try /metrics, /healthz or /readyz\n");
  is_ready_() ? reply(HTTP_OK, "ready\n") : reply(HTTP_SERVUNAVAIL, "not ready\n");
}

void MeasureCertificate(const transport::Transport& transport, Monitor* monitor) {
  if (monitor == nullptr || !transport.certificate_expiry()) return;
  monitor->metrics().AddGauge(
      {"muster_certificate_expiry_timestamp_seconds",
       "When the first certificate of this daemon's chain expires."},
      [&transport] {
        return static_cast<double>(absl::ToUnixSeconds(*transport.certificate_expiry()));
      });
}

}  // namespace muster::daemon
