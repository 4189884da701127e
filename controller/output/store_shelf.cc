// Output in the store: a key for each piece, and one that says how much a job has.

#include <map>

#include "common/job_model.h"
#include "controller/output/shelf.h"
#include "controller/store/keys.h"
#include "controller/store/records.h"
#include "muster/internal/v1/records.pb.h"

namespace muster::controller {
namespace {

// A smaller piece is written again with the next one, so that lines do not each take a key.
constexpr size_t kSmallPieceBytes = 16 << 10;
// Within what etcd takes in one transaction.
constexpr size_t kMaxWritesOfAppend = 1000;

std::string PiecesOf(JobId id) { return keys::Numbered(keys::kOutput, Number(id)) + "/"; }
std::string ExtentKey(JobId id) { return keys::Numbered(keys::kKeptOutput, Number(id)); }

class StoreShelf final : public Shelf {
 public:
  StoreShelf(Store& store, Options options) : store_(store), options_(std::move(options)) {}

  void Load(const Store::Committed& done) override {
    ScanRecords<wire::KeptOutputRecord>(
        store_, Store::Range::Under(keys::kKeptOutput), [this, done](const auto& extents) {
          if (!extents.ok()) return done(extents.status());
          for (const wire::KeptOutputRecord& extent : *extents)
            Note(JobId{extent.job_id()}, {extent.begin(), extent.end()});
          done(absl::OkStatus());
        });
  }

  std::unique_ptr<OutputLog> Open(JobId id) override { return std::make_unique<Log>(*this, id); }

  // The extent stays, so that a reader is told how much has gone.
  void Empty(JobId id) override {
    if (SizeOf(id) == 0) return;
    const uint64_t end = extents_.at(id).end;
    Note(id, {end, end});
    ErasePieces(id, Record(id, {end, end}));
  }

  void Drop(JobId id) override {
    if (extents_.erase(id) == 0) return;
    NoteDropped(id);
    ErasePieces(id, {ExtentKey(id), std::nullopt});
  }

  // Output takes at most a quarter of the quota, and leaves the last quarter to the records. What
  // is deleted stays in etcd's history for a while, so that does not bring the last quarter back.
  int64_t Room() override {
    const Store::Space space = store_.space();
    const int64_t quarter = space.quota / 4;
    if (space.used > 3 * quarter || !store_.Health().ok()) return kNoRoom;
    return std::min(static_cast<int64_t>(options_.max_bytes_in_store), quarter) - total_bytes();
  }

 private:
  struct Extent {
    uint64_t begin = 0;
    uint64_t end = 0;
  };

  // What is kept is in memory too, so that it can be read without waiting.
  class Log final : public MemoryLog {
   public:
    Log(StoreShelf& shelf, JobId id) : shelf_(shelf), id_(id) {}

    void Load(const Store::Committed& done) override {
      const auto extent = shelf_.extents_.find(id_);
      if (extent == shelf_.extents_.end()) return done(absl::OkStatus());
      end_ = extent->second.end;
      shelf_.store_.Scan(Store::Range::Under(PiecesOf(id_)), [this, done](auto entries) {
        if (!entries.ok()) return done(entries.status());
        for (auto& [key, bytes] : *entries)
          end_ = pieces_.emplace_back(Piece{keys::NumberIn(key), std::move(bytes)}).end();
        done(absl::OkStatus());
      });
    }

    void Append(Piece piece, const Store::Committed& done) override {
      const bool joins = !pieces_.empty() && pieces_.back().end() == piece.offset &&
                         pieces_.back().bytes.size() < kSmallPieceBytes;
      if (joins) piece = {pieces_.back().offset, pieces_.back().bytes + piece.bytes};
      std::vector<Store::Write> writes = {{KeyOf(piece), piece.bytes}};
      auto kept = pieces_.begin();
      for (; kept != pieces_.end() && kept->offset < piece.offset &&
             piece.end() - kept->offset > max_bytes_ && writes.size() < kMaxWritesOfAppend;
           ++kept)
        writes.push_back({KeyOf(*kept), std::nullopt});
      const Extent extent{kept == pieces_.end() ? piece.offset : kept->offset, piece.end()};
      writes.push_back(Record(id_, extent));
      shelf_.store_.Commit(std::move(writes), [this, joins, extent, done, piece = std::move(piece)](
                                                  const absl::Status& status) {
        if (!status.ok()) return done(status);
        if (joins) pieces_.pop_back();
        std::erase_if(pieces_, [&](const Piece& old) { return old.offset < extent.begin; });
        shelf_.Note(id_, extent);
        MemoryLog::Append(piece, done);
      });
    }

    void Release(uint64_t /*offset*/) override {}

   private:
    std::string KeyOf(const Piece& piece) const {
      return keys::Numbered(PiecesOf(id_).c_str(), piece.offset);
    }

    StoreShelf& shelf_;
    const JobId id_;
  };

  static Store::Write Record(JobId id, const Extent& extent) {
    wire::KeptOutputRecord record;
    record.set_job_id(Number(id));
    record.set_begin(extent.begin);
    record.set_end(extent.end);
    return {ExtentKey(id), record.SerializeAsString()};
  }

  void Note(JobId id, const Extent& extent) {
    extents_[id] = extent;
    NoteSize(id, extent.end - extent.begin);
  }

  void ErasePieces(JobId id, Store::Write last) {
    const auto erase = [this, last = std::move(last)](const auto& entries) {
      if (!entries.ok()) return LogFailure(entries.status());
      std::vector<Store::Write> writes;
      for (const auto& [key, bytes] : *entries) writes.push_back({key, std::nullopt});
      writes.push_back(last);
      CommitInParts(store_, std::move(writes));
    };
    store_.Scan(Store::Range::Under(PiecesOf(id)), erase);
  }

  Store& store_;
  const Options options_;
  std::map<JobId, Extent> extents_;
};

}  // namespace

std::unique_ptr<Shelf> MakeStoreShelf(Store& store, const Shelf::Options& options) {
  return std::make_unique<StoreShelf>(store, options);
}

}  // namespace muster::controller
