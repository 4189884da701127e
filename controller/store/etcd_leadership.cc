#include "controller/store/etcd_leadership.h"

#include <absl/strings/numbers.h>

#include "common/log.h"
#include "controller/store/keys.h"

namespace muster::controller {
namespace {

constexpr rpc::Method<wire::EtcdLeaseWish, wire::EtcdLease> kLeaseGrant{
    "/etcdserverpb.Lease/LeaseGrant"};
constexpr rpc::Method<wire::EtcdLeaseId, wire::EtcdLease> kLeaseKeepAlive{
    "/etcdserverpb.Lease/LeaseKeepAlive"};
constexpr rpc::Method<wire::EtcdLeaseId, wire::EtcdLease> kLeaseRevoke{
    "/etcdserverpb.Lease/LeaseRevoke"};

// It outlasts an election among etcd's own members, and is most of the time that a failover takes.
constexpr absl::Duration kLeaseTime = absl::Seconds(3);
constexpr absl::Duration kRenewalInterval = absl::Milliseconds(300);
constexpr absl::Duration kLookInterval = absl::Milliseconds(200);

// Empty if the key that this step has read does not exist.
std::string ValueRead(const wire::EtcdOutcome& outcome, int step) {
  if (step >= outcome.steps_size() || outcome.steps(step).found().entries().empty()) return "";
  return outcome.steps(step).found().entries(0).value();
}

void AddPut(wire::EtcdTransaction& transaction, const std::string& key, const std::string& value,
            int64_t lease) {
  wire::EtcdTransaction::Put& put = *transaction.add_then()->mutable_put();
  put.set_key(key);
  put.set_value(value);
  put.set_lease(lease);
}

// Makes the transaction depend on the key's value. If that is another, the key is read instead.
void AddIfEqual(wire::EtcdTransaction& transaction, const std::string& key,
                const std::string& value) {
  wire::EtcdTransaction::Condition& equal = *transaction.add_conditions();
  equal.set_key(key);
  equal.set_subject(wire::EtcdTransaction::Condition::SUBJECT_VALUE);
  equal.set_value(value);
  transaction.add_otherwise()->mutable_read()->set_key(key);
}

wire::EtcdLeaseId IdOf(int64_t lease) {
  wire::EtcdLeaseId id;
  id.set_id(lease);
  return id;
}

}  // namespace

EtcdLeadership::EtcdLeadership(Executor& executor, EtcdClient& client, const std::string& prefix,
                               Store::Access access, Handlers handlers)
    : executor_(executor),
      client_(client),
      prefix_(prefix),
      access_(access),
      handlers_(std::move(handlers)) {
  step_ = executor_.After(absl::ZeroDuration(), [this] { Look(); });
}

wire::EtcdTransaction EtcdLeadership::Inquiry() const {
  // No leader's token is empty, so the key is always read.
  wire::EtcdTransaction inquiry;
  AddIfEqual(inquiry, leader_key_, "");
  return inquiry;
}

void EtcdLeadership::Look() {
  wire::EtcdTransaction look;
  for (const std::string& key : {leader_key_, version_key_})
    look.add_then()->mutable_read()->set_key(key);
  step_ = client_.Call(kEtcdTransaction, look, [this](const auto& outcome) {
    return outcome.ok() ? OnLooked(*outcome) : handlers_.on_ready(outcome.status());
  });
}

void EtcdLeadership::OnLooked(const wire::EtcdOutcome& outcome) {
  const std::string version = ValueRead(outcome, 1);
  if (int number = 0;
      !version.empty() && (!absl::SimpleAtoi(version, &number) || number > keys::kFormat)) {
    return handlers_.on_ready(absl::FailedPreconditionError(
        Cat("the store under ", prefix_, " in etcd has schema version ", version,
            ", and this Muster reads up to ", keys::kFormat)));
  }
  if (access_ == Store::Access::kRead) {
    return handlers_.on_ready(version.empty()
                                  ? absl::NotFoundError(Cat("etcd has no store under ", prefix_))
                                  : absl::OkStatus());
  }
  if (!ValueRead(outcome, 0).empty())
    return LookLater(absl::AlreadyExistsError("another controller leads"));
  wire::EtcdLeaseWish wish;
  wish.set_seconds(absl::ToInt64Seconds(kLeaseTime));
  step_ = client_.Call(kLeaseGrant, wish, [this](const auto& lease) {
    if (!lease.ok()) return LookLater(lease.status());
    lease_ = lease->id();
    Stand();
  });
}

void EtcdLeadership::Stand() {
  token_ = Cat(lease_);
  wire::EtcdTransaction claim;
  wire::EtcdTransaction::Condition& vacant = *claim.add_conditions();
  vacant.set_key(leader_key_);
  vacant.set_subject(wire::EtcdTransaction::Condition::SUBJECT_CREATE_REVISION);
  vacant.set_create_revision(0);
  AddPut(claim, leader_key_, token_, lease_);
  AddPut(claim, version_key_, Cat(keys::kFormat), /*lease=*/0);
  *claim.mutable_otherwise() = Inquiry().otherwise();
  step_ = client_.Call(kEtcdTransaction, claim, [this](const auto& outcome) {
    if (!outcome.ok()) return LookLater(outcome.status());
    if (!outcome->conditions_held() && ValueRead(*outcome, 0) != token_) return Look();
    log::Info("this controller leads now");
    Renew();
    handlers_.on_ready(absl::OkStatus());
  });
}

void EtcdLeadership::LookLater(const absl::Status& why) {
  if (std::exchange(last_complaint_, why.ToString()) != why.ToString())
    log::Info("standing by: ", why.message());
  step_ = executor_.After(kLookInterval, [this] { Look(); });
}

// Safety does not hang on this timer. It lets agents go on to a leader that they could reach.
void EtcdLeadership::Renew() {
  expiry_ = executor_.After(kLeaseTime, [this] { Depose("etcd does not renew its lease"); });
  step_ = executor_.After(kRenewalInterval, [this] {
    step_ = client_.Call(kLeaseKeepAlive, IdOf(lease_), [this](const auto& lease) {
      return lease.ok() && lease->seconds() > 0 ? Renew() : Depose("its lease has run out");
    });
  });
}

void EtcdLeadership::Depose(const std::string& why) {
  step_.reset();
  if (std::exchange(expiry_, nullptr)) handlers_.on_deposed(why);
}

void EtcdLeadership::Guard(wire::EtcdTransaction& transaction, bool writes) {
  if (access_ == Store::Access::kRead) return;
  AddIfEqual(transaction, leader_key_, token_);
  next_token_ = writes ? Cat(lease_, "/", ++tokens_made_) : token_;
  if (writes) AddPut(transaction, leader_key_, next_token_, lease_);
}

std::optional<bool> EtcdLeadership::Confirm(const wire::EtcdOutcome& outcome) {
  const std::string seen = outcome.conditions_held() ? next_token_ : ValueRead(outcome, 0);
  if (seen == next_token_) token_ = seen;
  if (seen == token_) return seen == next_token_;
  Depose("another controller may have the store");
  return std::nullopt;
}

void EtcdLeadership::Resign(const std::function<void()>& done) {
  step_.reset();
  if (!expiry_) return done();
  const auto finish = [this, done] {
    step_.reset();
    expiry_.reset();
    done();
  };
  step_ = client_.Call(kLeaseRevoke, IdOf(lease_), [finish](const auto& /*answer*/) { finish(); });
  expiry_ = executor_.After(kLeaseTime, finish);
}

}  // namespace muster::controller
