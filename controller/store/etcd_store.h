// A store in etcd, which several controllers take turns at.
#pragma once

#include <memory>
#include <string>

#include "controller/store/etcd_client.h"
#include "controller/store/store.h"

namespace muster::controller {

struct EtcdOptions {
  EtcdClient::Options client;
  std::string prefix = "/muster/";
  Store::Access access = Store::Access::kWrite;
  // For an etcd that does not tell its quota. This is its default.
  int64_t quota_bytes = int64_t{2} << 30;
  // No call is answered from then on, and whether those under way have taken effect is unknown.
  std::function<void(const std::string& why)> on_deposed;
};

// Calls wait until this process leads. They all fail if the store is of a newer version.
std::unique_ptr<Store> OpenEtcdStore(Executor& executor, EtcdOptions options);

}  // namespace muster::controller
