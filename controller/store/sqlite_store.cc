#include "controller/store/sqlite_store.h"

#include <sqlite3.h>

#include <condition_variable>
#include <mutex>
#include <span>
#include <thread>

#include "common/base/posix.h"
#include "common/check.h"
#include "common/file_lock.h"
#include "common/text.h"
#include "controller/store/keys.h"

namespace muster::controller {
namespace {

// The blocking half. It is used by one thread at a time.
class Database {
 public:
  absl::Status Open(const std::string& path, Store::Access access) {
    path_ = path;
    sqlite3* raw = nullptr;
    const int result = sqlite3_open_v2(
        path.c_str(), &raw,
        access == Store::Access::kRead ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE, nullptr);
    connection_.reset(raw);
    MUSTER_RETURN_IF_ERROR(Check(result));
    sqlite3_busy_timeout(raw, /*ms=*/5000);  // An operator may be looking at the file.
    MUSTER_RETURN_IF_ERROR(Migrate());
    MUSTER_RETURN_IF_ERROR(Prepare("REPLACE INTO entries VALUES (?, ?)", put_));
    MUSTER_RETURN_IF_ERROR(Prepare("DELETE FROM entries WHERE key = ?", erase_));
    return Prepare("SELECT key, value FROM entries WHERE key >= ? AND key < ? ORDER BY key LIMIT ?",
                   scan_);
  }

  absl::Status Commit(std::span<const std::vector<Store::Write>* const> batches) {
    MUSTER_RETURN_IF_ERROR(broken_);
    MUSTER_RETURN_IF_ERROR(Execute("BEGIN IMMEDIATE"));
    absl::Status status;
    for (const std::vector<Store::Write>* writes : batches) {
      for (const Store::Write& write : *writes) {
        if (status.ok()) status = Apply(write);
      }
    }
    if (status.ok()) status = Execute("COMMIT");
    if (sqlite3_extended_errcode(connection_.get()) == SQLITE_IOERR_FSYNC) {
      status = broken_ = absl::DataLossError(Cat("the store ", path_,
                                                 " could not be synced to its disk, and takes no "
                                                 "more changes until the controller is restarted"));
    }
    if (!status.ok()) Execute("ROLLBACK").IgnoreError();
    return status;
  }

  absl::StatusOr<Store::Entries> Scan(const Store::Range& range) {
    sqlite3_stmt* scan = scan_.get();
    Bind(scan, 1, range.begin);
    Bind(scan, 2, range.end);
    sqlite3_bind_int64(scan, 3, static_cast<int64_t>(range.limit));
    Store::Entries entries;
    while (sqlite3_step(scan) == SQLITE_ROW) entries.emplace_back(Column(scan, 0), Column(scan, 1));
    MUSTER_RETURN_IF_ERROR(Check(sqlite3_reset(scan)));
    return entries;
  }

 private:
  struct Closer {
    void operator()(sqlite3* connection) const { sqlite3_close(connection); }
    void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
  };
  using Statement = std::unique_ptr<sqlite3_stmt, Closer>;

  absl::Status Migrate() {
    Statement query;
    MUSTER_RETURN_IF_ERROR(Prepare("PRAGMA user_version", query));
    const int version =
        sqlite3_step(query.get()) == SQLITE_ROW ? sqlite3_column_int(query.get(), 0) : 0;
    MUSTER_RETURN_IF_ERROR(Check(sqlite3_reset(query.get())));
    if (version > keys::kVersion) {
      return absl::FailedPreconditionError(Cat(path_, " has schema version ", version,
                                               ", and this Muster reads up to ", keys::kVersion));
    }
    MUSTER_RETURN_IF_ERROR(Execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"));
    if (version == keys::kVersion) return absl::OkStatus();
    return Execute(Cat("BEGIN; CREATE TABLE entries (key BLOB PRIMARY KEY, value BLOB NOT NULL); ",
                       "PRAGMA user_version = ", keys::kVersion, "; COMMIT")
                       .c_str());
  }

  absl::Status Apply(const Store::Write& write) {
    sqlite3_stmt* statement = (write.value ? put_ : erase_).get();
    Bind(statement, 1, write.key);
    if (write.value) Bind(statement, 2, *write.value);
    sqlite3_step(statement);
    return Check(sqlite3_reset(statement));
  }

  absl::Status Prepare(const char* sql, Statement& statement) {
    sqlite3_stmt* raw = nullptr;
    const int result = sqlite3_prepare_v2(connection_.get(), sql, -1, &raw, nullptr);
    statement.reset(raw);
    return Check(result);
  }

  absl::Status Execute(const char* sql) {
    return Check(sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr));
  }

  absl::Status Check(int result) const {
    if (result == SQLITE_OK) return absl::OkStatus();
    return {
        result == SQLITE_FULL ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
        Cat("the store ", path_, " failed: ", sqlite3_errmsg(connection_.get()))};
  }

  static void Bind(sqlite3_stmt* statement, int index, const std::string& bytes) {
    sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), SQLITE_STATIC);
  }

  static std::string Column(sqlite3_stmt* statement, int index) {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, index));
    return {bytes, bytes + sqlite3_column_bytes(statement, index)};
  }

  std::string path_;
  absl::Status broken_;
  std::unique_ptr<sqlite3, Closer> connection_;
  Statement put_;
  Statement erase_;
  Statement scan_;
};

class SqliteStore final : public Store {
 public:
  SqliteStore(EventLoop& loop, Fd lock, Database database)
      : tasks_(loop), lock_(std::move(lock)), database_(std::move(database)) {}

  // Finishes what has been asked for.
  ~SqliteStore() override {
    Enqueue({.stop = true});
    worker_.join();
  }

  void Commit(std::vector<Write> writes, Committed done) override {
    Enqueue({.writes = std::move(writes), .committed = std::move(done)});
  }

  void Scan(Range range, Scanned done) override {
    Enqueue({.range = std::move(range), .scanned = std::move(done)});
  }

 private:
  struct Operation {
    std::vector<Write> writes;
    Committed committed;
    Range range;
    Scanned scanned;
    bool stop = false;
  };

  void Enqueue(Operation operation) {
    std::unique_lock lock(mutex_);
    queue_.push_back(std::move(operation));
    lock.unlock();
    wake_.notify_one();
  }

  void Work() {
    while (true) {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [this] { return !queue_.empty(); });
      std::vector<Operation> operations = std::exchange(queue_, {});
      lock.unlock();
      for (std::span<Operation> rest = operations; !rest.empty();) {
        if (rest.front().stop) return;
        rest = rest.subspan(rest.front().scanned ? RunScan(rest.front()) : RunCommits(rest));
      }
    }
  }

  // These two return how many operations they took. Callbacks move to the loop, and end there.
  size_t RunScan(Operation& scan) {
    tasks_.Post([done = std::move(scan.scanned), entries = database_.Scan(scan.range)]() mutable {
      done(std::move(entries));
    });
    return 1;
  }

  size_t RunCommits(std::span<Operation> operations) {
    std::vector<const std::vector<Write>*> batches;
    std::vector<Committed> callbacks;
    for (Operation& operation : operations) {
      if (!operation.committed) break;
      batches.push_back(&operation.writes);
      callbacks.push_back(std::move(operation.committed));
    }
    tasks_.Post([callbacks = std::move(callbacks), status = database_.Commit(batches)] {
      for (const Committed& done : callbacks) done(status);
    });
    return batches.size();
  }

  ScopedTasks tasks_;
  Fd lock_;
  Database database_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Operation> queue_;
  std::thread worker_{[this] { Work(); }};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(EventLoop& loop,
                                                       const std::string& directory,
                                                       Store::Access access) {
  const bool writes = access == Store::Access::kWrite;
  absl::StatusOr<Fd> lock = writes ? LockDirectory(directory, "controller.lock") : Fd();
  if (!lock.ok()) return lock.status();
  const std::string path = directory + "/state.db";
  // Jobs' environments are in here. SQLite gives its other files the same mode.
  if (writes) WriteNewFile(path, "", 0600);
  Database database;
  MUSTER_RETURN_IF_ERROR(database.Open(path, access));
  return std::make_unique<SqliteStore>(loop, *std::move(lock), std::move(database));
}

}  // namespace muster::controller
