// The blocking half of the SQLite store: the file, and what is done to it.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "controller/store/store.h"

struct sqlite3;
struct sqlite3_stmt;

namespace muster::controller {

// It is used by one thread at a time.
class SqliteDatabase {
 public:
  // Makes an empty one. The file appears whole or not at all, so one that is found otherwise has
  // been damaged.
  static absl::Status Create(const std::string& path);
  static absl::StatusOr<SqliteDatabase> Open(const std::string& path, Store::Access access);

  // RESOURCE_EXHAUSTED if it may be for want of room, and DATA_LOSS from a failed sync on.
  absl::Status Commit(std::span<const std::vector<Store::Write>* const> batches);
  absl::StatusOr<Store::Entries> Scan(const Store::Range& range);

  // Lets the next commit write over the log, where it would else make that longer.
  void Checkpoint();

 private:
  struct Closer {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };
  using Statement = std::unique_ptr<sqlite3_stmt, Closer>;

  explicit SqliteDatabase(std::string path) : path_(std::move(path)) {}

  absl::Status Connect(int flags, const char* parameters = "");
  absl::Status OpenToRead();
  absl::Status OpenToWrite();
  absl::Status CheckVersion();
  absl::Status Apply(const Store::Write& write);
  absl::Status Prepare(const char* sql, Statement& statement);
  absl::Status Execute(const char* sql);
  absl::Status Check(int result) const;

  std::string path_;
  int version_ = 0;  // As it was found.
  absl::Status broken_;
  std::unique_ptr<sqlite3, Closer> connection_;
  Statement put_;
  Statement erase_;
  Statement scan_;
};

}  // namespace muster::controller
