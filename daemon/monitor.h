// A daemon's port for being watched: /metrics, /healthz and /readyz, over plain HTTP.
#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "common/event_loop.h"
#include "common/metrics.h"
#include "common/transport/transport.h"

struct bufferevent;
struct evhttp;
struct evhttp_request;

namespace muster::daemon {

// It answers on the daemon's loop, so an answer shows that the loop is alive. The loop must not run
// once it has been destroyed.
class Monitor {
 public:
  // Null if `address` is empty.
  static absl::StatusOr<std::unique_ptr<Monitor>> Start(EventLoop& loop,
                                                        const std::string& address);

  Metrics& metrics() { return *metrics_; }
  void set_readiness(std::function<bool()> is_ready) { is_ready_ = std::move(is_ready); }

 private:
  struct Connection {
    int fd;
    ino_t inode;  // libevent closes it without a word, and its number is then used again.
  };

  Monitor(EventLoop& loop, std::unique_ptr<Metrics> metrics);
  bufferevent* Accept();
  void Admit(int fd);
  void Answer(evhttp_request* request);

  EventLoop& loop_;
  std::unique_ptr<Metrics> metrics_;
  std::function<bool()> is_ready_ = [] { return false; };
  std::unique_ptr<evhttp, void (*)(evhttp*)> server_;
  std::deque<Connection> latest_;
  Lifetime lifetime_{loop_};
};

// `monitor` may be null.
void MeasureCertificate(const transport::Transport& transport, Monitor* monitor);

}  // namespace muster::daemon
