// A real SQLite store, or a real etcd, for the tests of stores and of their migration.
#pragma once

#include <gtest/gtest.h>

#include "common/base/posix.h"
#include "common/event_loop.h"
#include "common/transport/transport.h"
#include "controller/store/etcd_leadership.h"
#include "controller/store/etcd_store.h"
#include "controller/store/sqlite_store.h"
#include "tests/support/sandbox.h"
#include "tests/support/temporary_directory.h"

namespace muster::controller {

// Where SQLite's file format keeps the lowest byte of its user_version.
inline constexpr int kUserVersionOffset = 63;

class StoreFixture : public ::testing::Test {
 protected:
  void Commit(std::vector<Store::Write> writes) {
    store_->Commit(std::move(writes),
                   [this](const absl::Status& status) { committed_ += status.ok() ? 1 : 0; });
  }

  Store::Entries Scan(Store::Range range) {
    Store::Entries result;
    store_->Scan(std::move(range), [&](absl::StatusOr<Store::Entries> entries) {
      result = *entries;
      loop_.Stop();
    });
    loop_.Run();
    return result;
  }

  absl::StatusOr<std::unique_ptr<Store>> OpenSqlite() {
    return OpenSqliteStore(loop_, directory_.path());
  }

  test::TemporaryDirectory directory_;
  EventLoop loop_;
  std::unique_ptr<Store> store_;
  int committed_ = 0;
};

// With one member of etcd, on Unix sockets.
class EtcdFixture : public StoreFixture {
 protected:
  ~EtcdFixture() override { store_.reset(); }

  void StartEtcd() {
    const test::Words command = {"etcd",
                                 "--listen-client-urls",
                                 "unix://client:1",
                                 "--advertise-client-urls",
                                 "unix://client:1",
                                 "--listen-peer-urls",
                                 "unix://peer:1",
                                 "--initial-advertise-peer-urls",
                                 "unix://peer:1",
                                 "--initial-cluster",
                                 "default=unix://peer:1",
                                 "--heartbeat-interval",
                                 "10",
                                 "--election-timeout",
                                 "100"};
    ASSERT_TRUE(etcd_.emplace(test::Command{.argv = command, .directory = directory_.path()})
                    .AwaitErr("serving insecure client requests"));
    transport_.emplace(loop_, transport::Security{});
  }

  EtcdClient::Options Client() {
    return {{"unix:" + directory_.path() + "/client:1"},
            [this](const std::string& to) { return transport_->Dial(to, std::nullopt); }};
  }

  std::unique_ptr<Store> OpenEtcd() {
    return OpenEtcdStore(loop_,
                         {.client = Client(), .on_deposed = [this](const std::string& /*why*/) {
                            ++deposed_;
                            loop_.Stop();
                          }});
  }

  // Behind the store's back.
  wire::EtcdOutcome Apply(const wire::EtcdTransaction& transaction) {
    EtcdClient client(loop_, Client());
    wire::EtcdOutcome result;
    const Subscription call = client.Call(kEtcdTransaction, transaction, [&](const auto& outcome) {
      result = *outcome;
      loop_.Stop();
    });
    loop_.Run();
    return result;
  }
  void Put(const std::string& key, const std::string& value) {
    wire::EtcdTransaction put;
    put.add_then()->mutable_put()->set_key(key);
    put.mutable_then(0)->mutable_put()->set_value(value);
    Apply(put);
  }

  std::optional<test::Process> etcd_;
  std::optional<transport::Transport> transport_;
  int deposed_ = 0;
};

}  // namespace muster::controller
