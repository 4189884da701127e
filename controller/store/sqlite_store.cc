#include "controller/store/sqlite_store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <span>
#include <thread>

#include "common/check.h"
#include "common/file_lock.h"
#include "common/text.h"
#include "controller/store/disk.h"
#include "controller/store/sqlite_database.h"

namespace muster::controller {
namespace {

// A few small commits.
constexpr int64_t kLeastRoomBytes = 64 << 10;

std::string PlaceOfFile(const std::string& path) {
  struct statx file {};
  statx(AT_FDCWD, path.c_str(), 0, STATX_INO | STATX_BTIME, &file);
  return Cat(file.stx_ino, "/", file.stx_btime.tv_sec, ".", file.stx_btime.tv_nsec);
}

absl::Status CreateIfNew(const std::string& directory, const std::string& path) {
  if (access(path.c_str(), F_OK) == 0 || errno != ENOENT) return absl::OkStatus();
  for (const char* trace : {"state.db-wal", "state.db-journal", "output"}) {
    std::error_code missing;
    if (std::filesystem::is_empty(Cat(directory, "/", trace), missing) || missing) continue;
    return absl::DataLossError(
        Cat(path, " is missing, though '", trace, "' beside it belongs to a ",
            "store; restore a backup, or move its directory away to begin ", "anew"));
  }
  return SqliteDatabase::Create(path);
}

class SqliteStore final : public Store {
 public:
  SqliteStore(EventLoop& loop, const std::string& directory, Fd lock, SqliteDatabase database)
      : directory_(directory),
        place_(PlaceOfFile(directory + "/state.db")),
        lifetime_(loop),
        lock_(std::move(lock)),
        database_(std::move(database)),
        reserve_(directory) {}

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

  absl::Status Health() override {
    if (absl::IsDataLoss(last_failure_)) return last_failure_;
    if (absl::IsResourceExhausted(last_failure_) && reserve_.Fill() > 0) return last_failure_;
    last_failure_ = absl::OkStatus();
    const std::optional<DiskSpace> disk = SpaceAt(directory_);
    if (!disk || disk->free >= kLeastRoomBytes) return absl::OkStatus();
    return absl::ResourceExhaustedError(Cat("the disk of ", directory_, " is full"));
  }

  std::string place() const override { return place_; }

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
    lifetime_.Post([done = std::move(scan.scanned),
                    entries = database_.Scan(scan.range)]() mutable { done(std::move(entries)); });
    return 1;
  }

  size_t RunCommits(std::span<Operation> operations) {
    std::vector<const std::vector<Write>*> batches;
    for (const Operation& operation : operations) {
      if (!operation.committed) break;
      batches.push_back(&operation.writes);
    }
    // What a draw leaves over is for the next commit that may draw.
    if (!full_.ok() && reserve_.Fill() == 0) full_ = absl::OkStatus();
    if (full_.ok()) reserve_.TopUp();
    const absl::Status shared = full_.ok() ? database_.Commit(batches) : full_;
    if (absl::IsResourceExhausted(shared)) full_ = shared;
    for (Operation& operation : operations.first(batches.size())) {
      lifetime_.Post([this, done = std::move(operation.committed), shared,
                      status = full_.ok() ? shared : CommitOnFullDisk(operation.writes)] {
        if (!shared.ok()) last_failure_ = absl::IsDataLoss(status) ? status : shared;
        done(status);
      });
    }
    return batches.size();
  }

  absl::Status CommitOnFullDisk(const std::vector<Write>& writes) {
    if (std::ranges::all_of(writes, [](const Write& write) { return write.value.has_value(); }))
      return full_;
    absl::Status status;
    do {
      database_.Checkpoint();
      status = database_.Commit(std::array{&writes});
    } while (absl::IsResourceExhausted(status) && reserve_.Draw(kLeastRoomBytes));
    return status;
  }

  const std::string directory_;
  const std::string place_;
  absl::Status last_failure_;  // The loop's.
  Lifetime lifetime_;
  Fd lock_;
  SqliteDatabase database_;
  Reserve reserve_;
  absl::Status full_;  // The worker's.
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
  if (writes) MUSTER_RETURN_IF_ERROR(CreateIfNew(directory, path));
  absl::StatusOr<SqliteDatabase> database = SqliteDatabase::Open(path, access);
  // Opening makes the log's index.
  while (writes && absl::IsResourceExhausted(database.status()) &&
         Reserve(directory).Draw(kLeastRoomBytes))
    database = SqliteDatabase::Open(path, access);
  if (!database.ok()) return database.status();
  return std::make_unique<SqliteStore>(loop, directory, *std::move(lock), *std::move(database));
}

}  // namespace muster::controller
