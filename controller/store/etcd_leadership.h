// Which controller may write to an etcd store: the one whose lease holds the leader's key.
//
// The key's value is a token that changes with every write. A transaction that names the token
// fails for a deposed leader, and also for a leader's own earlier try that the network has held up.
#pragma once

#include <string>

#include "common/job_model.h"
#include "controller/store/etcd_client.h"
#include "controller/store/store.h"
#include "muster/internal/v1/etcd.pb.h"

namespace muster::controller {

inline constexpr rpc::Method<wire::EtcdTransaction, wire::EtcdOutcome> kEtcdTransaction{
    "/etcdserverpb.KV/Txn"};

class EtcdLeadership {
 public:
  struct Handlers {
    // Once. It fails for a store that cannot be used.
    std::function<void(const absl::Status&)> on_ready;
    std::function<void(const std::string& why)> on_deposed;
  };

  // A reader does not stand for election.
  EtcdLeadership(Executor& executor, EtcdClient& client, const std::string& prefix,
                 Store::Access access, Handlers handlers);

  // Makes `transaction` depend on the lead. If it `writes`, it changes the token as well.
  void Guard(wire::EtcdTransaction& transaction, bool writes);
  // Whether the last guarded transaction has taken effect, by `outcome` or an earlier try. If the
  // outcome shows that the lead is lost, that is told and the result is nothing.
  std::optional<bool> Confirm(const wire::EtcdOutcome& outcome);
  // Its outcome is for Confirm, after a transaction has been refused.
  wire::EtcdTransaction Inquiry() const;

  void Resign(const std::function<void()>& done);

 private:
  void Look();
  void OnLooked(const wire::EtcdOutcome& outcome);
  void Stand();
  void LookLater(const absl::Status& why);
  void Renew();
  void Depose(const std::string& why);

  Executor& executor_;
  EtcdClient& client_;
  const std::string prefix_;
  const std::string leader_key_ = prefix_ + "leader";
  const std::string version_key_ = prefix_ + "version";
  const Store::Access access_;
  const Handlers handlers_;

  int64_t lease_ = 0;
  uint64_t tokens_made_ = 0;
  std::string token_;
  std::string next_token_;
  std::string last_complaint_;
  Subscription step_;  // The call or the pause that is under way.
  Subscription expiry_;
};

}  // namespace muster::controller
