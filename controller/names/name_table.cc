#include "controller/names/name_table.h"

#include <algorithm>

#include "common/check.h"
#include "common/text.h"
#include "controller/store/keys.h"

namespace muster::controller {
namespace {

using Record = wire::NameRecord;

// Below the 4 MiB that gRPC clients accept by default.
constexpr size_t kMaxAnswerBytes = 3 << 20;

Party PublisherOf(const Record& name) {
  return {name.user(),           JobId{name.entry().job_id()}, name.entry().rank(),
          JobId{name.root_id()}, name.entry().nspace(),        name.node()};
}

// Equal for two parties if each is within that range of the other.
std::string Circle(const Party& party, v1::Range range) {
  switch (range) {
    case v1::RANGE_RANK: return Cat("rank ", Number(party.job), ".", party.rank);
    case v1::RANGE_JOB: return Cat("job ", Number(party.job));
    case v1::RANGE_NODE: return Cat("node ", party.node);
    case v1::RANGE_TOOLS: return "tools";
    case v1::RANGE_GLOBAL: return "global";
    default: return "session";
  }
}

std::string Slot(const Party& party, v1::Range range, const std::string& key) {
  return Cat(keys::kNames, party.user, "/", Circle(party, range), "/", key);
}

std::string SlotOf(const Record& name) {
  return Slot(PublisherOf(name), name.range(), name.entry().key());
}

std::string ReplyKey(const Party& party, const std::string& request_id) {
  return request_id.empty() ? "" : Cat(party.user, "/", request_id);
}

size_t BytesOf(const Record& name) {
  return name.entry().key().size() + name.entry().value().ByteSizeLong();
}

bool IsMortal(const Record& name) {
  return name.entry().job_id() != 0 && name.persistence() != v1::PERSISTENCE_INDEFINITE &&
         name.persistence() != v1::PERSISTENCE_FIRST_READ;
}

Store::Committed Answering(Reply<NameTable::Entries> done, NameTable::Entries entries) {
  return [done = std::move(done), entries = std::move(entries)](const absl::Status& status) {
    return status.ok() ? done(entries) : done(status);
  };
}

}  // namespace

struct NameTable::Waiter {
  Party party;
  v1::LookupRequest request;
  Reply<Entries> done;
  uint64_t number = 0;  // Not 0 while it is among the waiters.
  Subscription deadline;
};

Record NameTable::Name::record() const {
  Record parsed;
  MUSTER_CHECK(parsed.ParseFromString(bytes));
  return parsed;
}

void NameTable::Load(Store::Committed done) {
  const auto insert = [this](const Record& name) { Insert(SlotOf(name), name, /*stored=*/true); };
  LoadRecords<Record>(store_, keys::kNames, insert,
                      [this, done = std::move(done)](const absl::Status& status) {
                        return status.ok() ? replies_.Load(store_, done) : done(status);
                      });
}

void NameTable::Insert(const std::string& slot, const Record& record, bool stored) {
  ++usage_[record.user()].names;
  usage_[record.user()].bytes += BytesOf(record);
  if (IsMortal(record)) mortal_[JobId{record.root_id()}].insert(slot);
  names_.emplace(slot, Name{record.SerializeAsString(), stored});
}

void NameTable::Erase(const std::string& slot) {
  const auto name = names_.extract(slot);
  if (!name) return;
  const Record record = name.mapped().record();
  --usage_[record.user()].names;
  usage_[record.user()].bytes -= BytesOf(record);
  if (!IsMortal(record)) return;
  const auto line = mortal_.find(JobId{record.root_id()});
  line->second.erase(slot);
  if (line->second.empty()) mortal_.erase(line);
}

void NameTable::Remove(const std::vector<std::string>& slots, const std::string& request,
                       const Entries& answer, Store::Committed done) {
  if (slots.empty()) return done(absl::OkStatus());
  std::vector<Store::Write> writes;
  std::vector<Record> removed;
  for (const std::string& slot : slots) {
    if (const auto name = names_.find(slot); name != names_.end() && name->second.stored)
      removed.push_back(name->second.record());
    Erase(slot);
    writes.push_back({slot, std::nullopt});
  }
  if (!request.empty()) replies_.Add(request, answer, writes);
  store_.Commit(std::move(writes),
                [this, request, removed, done = std::move(done)](const absl::Status& status) {
                  if (status.ok()) return done(status);
                  replies_.Forget(request);
                  for (const Record& name : removed) {
                    if (!names_.contains(SlotOf(name))) Insert(SlotOf(name), name, /*stored=*/true);
                  }
                  done(status);
                });
}

void NameTable::Repeat(std::function<bool()> took_effect, Store::Committed done) {
  store_.Commit({}, [took_effect = std::move(took_effect),
                     done = std::move(done)](const absl::Status& status) {
    if (took_effect()) return done(absl::OkStatus());
    done(status.ok() ? absl::AbortedError("the first call with that request id has failed")
                     : status);
  });
}

absl::Status NameTable::CheckRoom(const std::vector<Record>& records) {
  std::set<std::string> slots;
  Usage usage = usage_[records.front().user()];
  for (const Record& name : records) {
    const std::string slot = SlotOf(name);
    if (names_.contains(slot) || !slots.insert(slot).second) {
      return absl::AlreadyExistsError(Cat("'", name.entry().key(), "' is published already"));
    }
    usage.bytes += BytesOf(name);
  }
  if (usage.names + records.size() <= quota_.names && usage.bytes <= quota_.bytes)
    return absl::OkStatus();
  return absl::ResourceExhaustedError(
      Cat("a user may publish ", quota_.names, " names of ", quota_.bytes, " bytes in all"));
}

void NameTable::Publish(const Party& party, const v1::PublishRequest& request,
                        Store::Committed done) {
  absl::StatusOr<std::vector<Record>> records = RecordsOf(party, request);
  if (!records.ok()) return done(records.status());
  const std::string reply_key = ReplyKey(party, request.request_id());
  const auto is_there = [this, reply_key, id = request.request_id(),
                         slot = SlotOf(records->front())] {
    const auto name = names_.find(slot);
    return replies_.Find(reply_key) != nullptr ||
           (name != names_.end() && name->second.record().request_id() == id);
  };
  if (!reply_key.empty() && is_there()) return Repeat(is_there, std::move(done));
  if (const absl::Status status = CheckRoom(*records); !status.ok()) return done(status);

  std::vector<Store::Write> writes;
  std::vector<std::string> slots;
  for (const Record& name : *records) {
    Insert(slots.emplace_back(SlotOf(name)), name, /*stored=*/false);
    writes.push_back({slots.back(), names_.at(slots.back()).bytes});
  }
  // It may be gone before it is published again.
  if (!reply_key.empty() && request.persistence() == v1::PERSISTENCE_FIRST_READ)
    replies_.Add(reply_key, {}, writes);
  store_.Commit(std::move(writes), [this, slots, reply_key, user = party.user,
                                    done = std::move(done)](const absl::Status& status) {
    if (!status.ok()) replies_.Forget(reply_key);
    std::vector<std::string> keys;
    for (const std::string& slot : slots) {
      if (!status.ok()) Erase(slot);
      const auto name = names_.find(slot);
      if (name == names_.end()) continue;
      name->second.stored = true;
      keys.push_back(name->second.record().entry().key());
    }
    done(status);
    for (const std::string& key : keys) Wake(user, key);
  });
}

void NameTable::Unpublish(const Party& party, const v1::UnpublishRequest& request,
                          Store::Committed done) {
  if (const absl::Status status = Check(party, request); !status.ok()) return done(status);
  const std::string reply_key = ReplyKey(party, request.request_id());
  const auto is_done = [this, reply_key] { return replies_.Find(reply_key) != nullptr; };
  if (is_done()) return Repeat(is_done, std::move(done));

  std::vector<std::string> slots;
  for (const std::string& key : request.keys()) slots.push_back(Slot(party, request.range(), key));
  if (request.keys().empty()) {
    const std::string prefix = Slot(party, request.range(), "");
    for (const auto& [slot, name] : names_) {
      if (slot.starts_with(prefix)) slots.push_back(slot);
    }
  }
  std::erase_if(slots, [&](const std::string& slot) {
    const auto name = names_.find(slot);
    return name == names_.end() || Circle(PublisherOf(name->second.record()), v1::RANGE_RANK) !=
                                       Circle(party, v1::RANGE_RANK);
  });
  if (slots.empty() && !request.keys().empty()) {
    return done(absl::NotFoundError(Cat("the caller has not published '", request.keys(0), "'")));
  }
  Remove(slots, reply_key, {}, std::move(done));
}

std::optional<Record> NameTable::FindVisible(const Party& party, v1::Range range,
                                             const std::string& key) const {
  for (const v1::Range nearest : {v1::RANGE_RANK, v1::RANGE_JOB, v1::RANGE_NODE, v1::RANGE_TOOLS,
                                  v1::RANGE_SESSION, v1::RANGE_GLOBAL}) {
    if (IsTool(party) ? nearest >= v1::RANGE_NODE : nearest == v1::RANGE_TOOLS) continue;
    const auto name = names_.find(Slot(party, nearest, key));
    if (name == names_.end() || !name->second.stored) continue;
    Record record = name->second.record();
    const Party publisher = PublisherOf(record);
    if (range == v1::RANGE_TOOLS ? IsTool(publisher)
                                 : Circle(publisher, range) == Circle(party, range))
      return record;
  }
  return std::nullopt;
}

// First-read names are taken only by a lookup that is answered, so a waiter holds none back.
bool NameTable::TryAnswer(Waiter& waiter) {
  const v1::LookupRequest& request = waiter.request;
  const std::string reply_key = ReplyKey(waiter.party, request.request_id());
  if (const wire::CachedReply* earlier = replies_.Find(reply_key)) {
    StopWaiting(waiter);
    Repeat([this, reply_key] { return replies_.Find(reply_key) != nullptr; },
           Answering(waiter.done, {earlier->entries().begin(), earlier->entries().end()}));
    return true;
  }
  Entries entries;
  std::vector<std::string> taken;
  size_t bytes = 0;
  for (const std::string& key : request.keys()) {
    const std::optional<Record> name = FindVisible(waiter.party, request.range(), key);
    if (!name) continue;
    entries.push_back(name->entry());
    bytes += BytesOf(*name);
    if (name->persistence() == v1::PERSISTENCE_FIRST_READ) taken.push_back(SlotOf(*name));
  }
  const size_t all = request.keys_size();
  const size_t enough = request.wait_for() == 0 ? all : std::min<size_t>(all, request.wait_for());
  if (request.wait() && entries.size() < enough) return false;

  StopWaiting(waiter);
  if (entries.empty()) {
    waiter.done(absl::NotFoundError(Cat("'", request.keys(0), "' is not published")));
  } else if (bytes > kMaxAnswerBytes) {
    waiter.done(
        absl::ResourceExhaustedError("those values are above 3 MiB together; ask for fewer"));
  } else {
    Remove(taken, reply_key, entries, Answering(waiter.done, entries));
  }
  return true;
}

Subscription NameTable::Lookup(const Party& party, const v1::LookupRequest& request,
                               Reply<Entries> done) {
  absl::Status status = Check(party, request);
  if (status.ok() && request.wait() && usage_[party.user].waiters >= quota_.waiters) {
    status =
        absl::ResourceExhaustedError(Cat("a user may have ", quota_.waiters, " lookups waiting"));
  }
  if (!status.ok()) {
    done(status);
    return nullptr;
  }
  Waiter first{party, request, std::move(done)};
  if (TryAnswer(first)) return nullptr;

  first.number = ++waiters_made_;
  auto stop_soon = lifetime_.Guard([this](const std::shared_ptr<Waiter>& owned) {
    lifetime_.Post([this, owned] { StopWaiting(*owned); });
  });
  const auto give_up = [stop_soon](Waiter* gone) mutable {
    const std::shared_ptr<Waiter> owned(gone);
    owned->deadline.reset();
    owned->done = nullptr;
    if (owned->number != 0) stop_soon(owned);
  };
  const std::shared_ptr<Waiter> waiter(new Waiter(std::move(first)), give_up);
  ++usage_[party.user].waiters;
  for (const std::string& key : request.keys())
    waiters_[Cat(party.user, "/", key)][waiter->number] = waiter;
  if (const absl::Duration timeout = FromProto(request.timeout()); timeout > absl::ZeroDuration()) {
    waiter->deadline = executor_.After(timeout, [this, weak = std::weak_ptr(waiter)] {
      const std::shared_ptr<Waiter> late = weak.lock();
      StopWaiting(*late);
      late->done(absl::DeadlineExceededError(
          Cat("'", late->request.keys(0), "' was not published in time")));
    });
  }
  return waiter;
}

void NameTable::StopWaiting(Waiter& waiter) {
  const uint64_t number = std::exchange(waiter.number, 0);
  if (number == 0) return;
  waiter.deadline.reset();
  --usage_[waiter.party.user].waiters;
  for (const std::string& key : waiter.request.keys()) {
    const auto waiting = waiters_.find(Cat(waiter.party.user, "/", key));
    if (waiting == waiters_.end()) continue;
    waiting->second.erase(number);
    if (waiting->second.empty()) waiters_.erase(waiting);
  }
}

void NameTable::Wake(const std::string& user, const std::string& key) {
  const auto waiting = waiters_.find(Cat(user, "/", key));
  if (waiting == waiters_.end()) return;
  for (const auto& [number, weak] : Waiters::mapped_type(waiting->second)) {
    const std::shared_ptr<Waiter> waiter = weak.lock();
    if (waiter && waiter->number != 0) TryAnswer(*waiter);
  }
}

void NameTable::Expire(JobId root, const std::function<bool(const Record&)>& is_over) {
  const auto line = mortal_.find(root);
  if (line == mortal_.end()) return;
  std::vector<Store::Write> writes;
  for (const std::string& slot : line->second) {
    if (is_over(names_.at(slot).record())) writes.push_back({slot, std::nullopt});
  }
  for (const Store::Write& write : writes) Erase(write.key);
  // What the store fails to remove goes with the next restart.
  CommitInParts(store_, std::move(writes));
}

std::vector<JobId> NameTable::RootsWithMortalNames() const {
  std::vector<JobId> roots;
  roots.reserve(mortal_.size());
  for (const auto& [root, slots] : mortal_) roots.push_back(root);
  return roots;
}

}  // namespace muster::controller
