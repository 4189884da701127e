// A controller's store and the place of its output, from what the user calls them.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>

#include "common/transport/transport.h"
#include "controller/output/output_store.h"
#include "controller/store/store.h"

namespace muster::daemon {

struct StateOptions {
  std::string location;  // DIR, or etcd://HOST:PORT[,...][/NAME]
  std::string etcd_certs;
  bool insecure = false;
  controller::Store::Access access = controller::Store::Access::kWrite;

  // For etcd.
  absl::Duration patience = absl::InfiniteDuration();
  std::function<void(const std::string& why)> on_deposed;
  int64_t etcd_quota_bytes = 0;  // 0 keeps etcd's default.
};

struct State {
  static absl::StatusOr<State> Open(EventLoop& loop, const StateOptions& options);

  // Several controllers may take turns at it, so its calls wait until this process leads.
  bool shared() const { return to_etcd != nullptr; }

  std::unique_ptr<transport::Transport> to_etcd;
  std::unique_ptr<controller::Store> store;
  controller::OutputStore::Options output_store;
};

}  // namespace muster::daemon
