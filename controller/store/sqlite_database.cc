#include "controller/store/sqlite_database.h"

#include <absl/strings/str_replace.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "common/base/posix.h"
#include "common/check.h"
#include "common/text.h"
#include "controller/store/disk.h"
#include "controller/store/keys.h"

namespace muster::controller {
namespace {

// An operator may be looking at the file. Without a log, a backup holds up writers while it reads.
constexpr int kBusyMilliseconds = 5000;
constexpr int kBusyMillisecondsWithoutLog = 60'000;

constexpr off_t kPageBytes = 4096;

void Bind(sqlite3_stmt* statement, int index, const std::string& bytes) {
  sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), SQLITE_STATIC);
}

std::string Column(sqlite3_stmt* statement, int index) {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, index));
  return {bytes, bytes + sqlite3_column_bytes(statement, index)};
}

bool HasBytes(const std::string& path) { return LengthOf(path) > 0; }

absl::Status Damaged(const std::string& path, const std::string& how) {
  return absl::DataLossError(
      Cat(path, " ", how, "; restore a backup, or move its directory away to begin anew"));
}

// SQLite takes a file of one byte or none for a new database and deletes its log. It reads the
// rest of a page that is cut short as zeros.
absl::Status CheckLength(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0)
    return absl::FailedPreconditionError(Cat("cannot open ", path, ": ", ErrorText(errno)));
  if (file.st_size < kPageBytes)
    return Damaged(path, Cat("is not a database, with only ", Count(file.st_size, "byte")));
  // A write that a full disk has cut short is made good from one of these.
  if (file.st_size % kPageBytes != 0 && !HasBytes(path + "-wal") && !HasBytes(path + "-journal"))
    return Damaged(path, "has been cut short");
  return absl::OkStatus();
}

}  // namespace

void SqliteDatabase::Closer::operator()(sqlite3* connection) const { sqlite3_close(connection); }
void SqliteDatabase::Closer::operator()(sqlite3_stmt* statement) const {
  sqlite3_finalize(statement);
}

absl::Status SqliteDatabase::Create(const std::string& path) {
  const auto failure = [&] {
    return absl::FailedPreconditionError(Cat("cannot create ", path, ": ", ErrorText(errno)));
  };
  SqliteDatabase draft(path + ".new");
  unlink(draft.path_.c_str());
  // Jobs' environments are in here. SQLite gives its other files the same mode.
  if (!WriteNewFile(draft.path_, "", 0600)) return failure();
  MUSTER_RETURN_IF_ERROR(draft.Connect(SQLITE_OPEN_READWRITE));
  MUSTER_RETURN_IF_ERROR(
      draft.Execute(Cat("PRAGMA journal_mode = OFF; PRAGMA page_size = ", kPageBytes, "; BEGIN; ",
                        "CREATE TABLE entries (key BLOB PRIMARY KEY, value BLOB NOT NULL); ",
                        "PRAGMA user_version = ", keys::kFormat, "; COMMIT")
                        .c_str()));
  draft.connection_.reset();
  const bool lasts = rename(draft.path_.c_str(), path.c_str()) == 0 &&
                     SyncDirectory(std::filesystem::path(path).parent_path());
  return lasts ? absl::OkStatus() : failure();
}

absl::StatusOr<SqliteDatabase> SqliteDatabase::Open(const std::string& path, Store::Access access) {
  MUSTER_RETURN_IF_ERROR(CheckLength(path));
  SqliteDatabase database(path);
  MUSTER_RETURN_IF_ERROR(access == Store::Access::kRead ? database.OpenToRead()
                                                        : database.OpenToWrite());
  if (access == Store::Access::kWrite && database.version_ < keys::kFormat)
    MUSTER_RETURN_IF_ERROR(database.Execute(Cat("PRAGMA user_version = ", keys::kFormat).c_str()));
  MUSTER_RETURN_IF_ERROR(database.Prepare("REPLACE INTO entries VALUES (?, ?)", database.put_));
  MUSTER_RETURN_IF_ERROR(database.Prepare("DELETE FROM entries WHERE key = ?", database.erase_));
  MUSTER_RETURN_IF_ERROR(database.Prepare(
      "SELECT key, value FROM entries WHERE key >= ? AND key < ? ORDER BY key LIMIT ?",
      database.scan_));
  return database;
}

absl::Status SqliteDatabase::Connect(int flags, const char* parameters) {
  const std::string uri = Cat(
      "file:", absl::StrReplaceAll(path_, {{"%", "%25"}, {"?", "%3f"}, {"#", "%23"}, {"/", "%2f"}}),
      "?", parameters);
  sqlite3* raw = nullptr;
  const int result = sqlite3_open_v2(uri.c_str(), &raw, flags | SQLITE_OPEN_URI, nullptr);
  connection_.reset(raw);
  MUSTER_RETURN_IF_ERROR(Check(result));
  return Check(sqlite3_busy_timeout(raw, kBusyMilliseconds));
}

// A reader of a database with a log must find the log and its index, or be able to make them.
// Where it can do neither, no controller has the database open, and it is read without locks.
absl::Status SqliteDatabase::OpenToRead() {
  const bool unshared = access(std::filesystem::path(path_).parent_path().c_str(), W_OK) != 0 &&
                        !HasBytes(path_ + "-shm") && !HasBytes(path_ + "-journal");
  const auto begin = [this](const char* parameters, const char* sql) {
    MUSTER_RETURN_IF_ERROR(Connect(SQLITE_OPEN_READONLY, parameters));
    MUSTER_RETURN_IF_ERROR(Execute(sql));
    return CheckVersion();
  };
  absl::Status status = begin("", "BEGIN");
  if (status.ok() || !unshared || sqlite3_errcode(connection_.get()) == SQLITE_BUSY) return status;
  return HasBytes(path_ + "-wal") ? begin("vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE; BEGIN")
                                  : begin("immutable=1", "BEGIN");
}

// The index of a write-ahead log is shared memory, which does not work across a network. There a
// log that is found is read without it, which takes exclusive locking, and gives way to a journal.
absl::Status SqliteDatabase::OpenToWrite() {
  MUSTER_RETURN_IF_ERROR(Connect(SQLITE_OPEN_READWRITE));
  if (!IsOnNetwork(path_)) {
    MUSTER_RETURN_IF_ERROR(CheckVersion());
    return Execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
  }
  sqlite3_busy_timeout(connection_.get(), kBusyMillisecondsWithoutLog);
  MUSTER_RETURN_IF_ERROR(Execute("PRAGMA locking_mode = EXCLUSIVE"));
  MUSTER_RETURN_IF_ERROR(CheckVersion());
  MUSTER_RETURN_IF_ERROR(Execute(
      "PRAGMA journal_mode = TRUNCATE; PRAGMA locking_mode = NORMAL; PRAGMA synchronous = FULL"));
  return CheckVersion();  // The exclusive lock ends with the next read.
}

absl::Status SqliteDatabase::CheckVersion() {
  Statement query;
  MUSTER_RETURN_IF_ERROR(Prepare("PRAGMA user_version", query));
  version_ = sqlite3_step(query.get()) == SQLITE_ROW ? sqlite3_column_int(query.get(), 0) : 0;
  MUSTER_RETURN_IF_ERROR(Check(sqlite3_reset(query.get())));
  if (version_ < 1) return Damaged(path_, "is a database that holds no store");
  if (version_ <= keys::kFormat) return absl::OkStatus();
  return absl::FailedPreconditionError(Cat(path_, " has schema version ", version_,
                                           ", and this Muster reads up to ", keys::kFormat));
}

absl::Status SqliteDatabase::Commit(std::span<const std::vector<Store::Write>* const> batches) {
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

absl::StatusOr<Store::Entries> SqliteDatabase::Scan(const Store::Range& range) {
  sqlite3_stmt* scan = scan_.get();
  Bind(scan, 1, range.begin);
  Bind(scan, 2, range.end);
  sqlite3_bind_int64(scan, 3, static_cast<int64_t>(range.limit));
  Store::Entries entries;
  for (size_t bytes = 0; bytes < range.enough_bytes && sqlite3_step(scan) == SQLITE_ROW;)
    bytes += entries.emplace_back(Column(scan, 0), Column(scan, 1)).second.size();
  MUSTER_RETURN_IF_ERROR(Check(sqlite3_reset(scan)));
  return entries;
}

void SqliteDatabase::Checkpoint() { sqlite3_wal_checkpoint(connection_.get(), nullptr); }

absl::Status SqliteDatabase::Apply(const Store::Write& write) {
  sqlite3_stmt* statement = (write.value ? put_ : erase_).get();
  Bind(statement, 1, write.key);
  if (write.value) Bind(statement, 2, *write.value);
  sqlite3_step(statement);
  return Check(sqlite3_reset(statement));
}

absl::Status SqliteDatabase::Prepare(const char* sql, Statement& statement) {
  sqlite3_stmt* raw = nullptr;
  const int result = sqlite3_prepare_v2(connection_.get(), sql, -1, &raw, nullptr);
  statement.reset(raw);
  return Check(result);
}

absl::Status SqliteDatabase::Execute(const char* sql) {
  return Check(sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr));
}

absl::Status SqliteDatabase::Check(int result) const {
  if (result == SQLITE_OK) return absl::OkStatus();
  // To SQLite, a quota is a write that fails like any other.
  const int detail = sqlite3_extended_errcode(connection_.get());
  const bool no_room =
      result == SQLITE_FULL || detail == SQLITE_IOERR_WRITE || detail == SQLITE_IOERR_SHMSIZE;
  return {no_room ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          Cat("the store ", path_, " failed: ", sqlite3_errmsg(connection_.get()))};
}

}  // namespace muster::controller
