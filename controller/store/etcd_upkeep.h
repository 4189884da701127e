// Looking after the room in etcd: how much is left, and compacting the history that takes it up.
#pragma once

#include <string>

#include "controller/store/etcd_client.h"
#include "controller/store/store.h"
#include "muster/internal/v1/etcd.pb.h"

namespace muster::controller {

class EtcdUpkeep {
 public:
  // `quota` counts unless etcd tells its own.
  EtcdUpkeep(Executor& executor, EtcdClient& client, std::string prefix, int64_t quota);

  // Compaction is for all of etcd, so it is done only while that holds nothing but Muster's stores.
  void NoteWrite(size_t bytes, int64_t revision);

  const Store::Space& space() const { return space_; }
  const absl::Status& health() const { return health_; }

 private:
  void AskForStatus();
  void CompactUnlessSharedFrom(const std::string& key, int64_t revision);
  void OnKeyFound(const std::string& key, int64_t revision);

  Executor& executor_;
  EtcdClient& client_;
  const std::string prefix_;
  Store::Space space_;
  absl::Status health_;
  Subscription asking_;

  int64_t uncompacted_bytes_ = 0;
  int64_t next_compaction_ = 0;
  bool said_shared_ = false;
  Subscription compacting_;
};

}  // namespace muster::controller
