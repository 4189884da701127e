// Output in the store itself, for controllers that share nothing else. There is a key for each
// piece, and one that says how much a job has.

#include <map>

#include "common/job_model.h"
#include "controller/output/output_store.h"
#include "controller/store/keys.h"
#include "controller/store/records.h"
#include "muster/internal/v1/records.pb.h"

namespace muster::controller {
namespace {

// A smaller piece is written again with the next one, so that lines do not each take a key.
constexpr size_t kSmallPieceBytes = 16 << 10;
// With the chunk that fills it, a piece is well within this, and within what etcd takes at once.
constexpr size_t kPieceBytes = 256 << 10;
constexpr size_t kMaxPieceBytes = 2 << 20;

std::string PiecesOf(JobId id) { return keys::Numbered(keys::kOutput, Number(id)) + "/"; }
std::string ExtentKey(JobId id) { return keys::Numbered(keys::kKeptOutput, Number(id)); }

std::string PieceKey(JobId id, uint64_t offset) {
  return keys::Numbered(PiecesOf(id).c_str(), offset);
}

Store::Write ExtentWrite(JobId id, const OutputStore::Extent& extent) {
  wire::KeptOutputRecord record;
  record.set_job_id(Number(id));
  record.set_begin(extent.end - extent.bytes);
  record.set_end(extent.end);
  return {ExtentKey(id), record.SerializeAsString()};
}

class KeyedOutputStore final : public OutputStore {
 public:
  KeyedOutputStore(Store& store, Options options) : store_(store), options_(std::move(options)) {}

  void Load(const Store::Committed& done) override {
    const auto note = [this](const wire::KeptOutputRecord& kept) {
      SetExtent(JobId{kept.job_id()}, Between(kept.begin(), kept.end()));
    };
    LoadRecords<wire::KeptOutputRecord>(store_, keys::kKeptOutput, note, done);
  }

  void Append(JobId id, OutputPiece piece, uint64_t keep_bytes,
              const Store::Committed& done) override {
    if (const auto last = small_pieces_.find(id);
        last != small_pieces_.end() && last->second.end() == piece.offset)
      piece = {last->second.offset, last->second.bytes + piece.bytes};
    const Extent before = ExtentOf(id);
    const uint64_t begin = before.bytes == 0 ? piece.offset : before.end - before.bytes;
    const Extent extent = Between(begin, piece.end());
    store_.Commit({{PieceKey(id, piece.offset), piece.bytes}, ExtentWrite(id, extent)},
                  [this, id, extent, keep_bytes, done, piece](const absl::Status& status) {
                    if (!status.ok()) return done(status);
                    SetExtent(id, extent);
                    small_pieces_.erase(id);
                    if (piece.bytes.size() < kSmallPieceBytes) small_pieces_[id] = piece;
                    if (static_cast<uint64_t>(extent.bytes) <= keep_bytes) return done(status);
                    EraseBefore(id, std::min(piece.offset, extent.end - keep_bytes),
                                [done] { done(absl::OkStatus()); });
                  });
  }

  void Close(JobId id) override { small_pieces_.erase(id); }

  // A reader has usually stopped at the end of a piece, or of one that has grown since.
  void Read(JobId id, uint64_t offset, const Reply<OutputPiece>& done) override {
    const Extent extent = ExtentOf(id);
    offset = std::max(offset, extent.end - extent.bytes);
    if (offset >= extent.end) return done(OutputPiece{extent.end});
    const auto looking_back = [&](uint64_t bytes) {
      return Store::Range{PieceKey(id, offset - std::min(offset, bytes)), PieceKey(id, offset + 1)};
    };
    ReadFirstOf({looking_back(kSmallPieceBytes),
                 looking_back(kMaxPieceBytes),
                 {PieceKey(id, offset), PieceKey(id, extent.end), 1}},
                offset, extent.end, done);
  }

  // The extent stays, so that a reader is told how much has gone.
  void Empty(JobId id) override {
    const Extent extent = ExtentOf(id);
    if (extent.bytes == 0) return;
    SetExtent(id, {.end = extent.end});
    EraseBefore(id, extent.end, [] {});
  }

  void Drop(JobId id) override {
    if (!extents().contains(id)) return;
    EraseExtent(id);
    EraseBefore(id, UINT64_MAX, [] {});
  }

  // Output takes at most a quarter of the quota, and leaves the last quarter to the records. What
  // is deleted stays in etcd's history for a while, so that does not bring the last quarter back.
  int64_t Room() override {
    const Store::Space space = store_.space();
    const int64_t quarter = space.quota / 4;
    if (space.used > 3 * quarter || !store_.Health().ok()) return kNoRoom;
    return std::min(static_cast<int64_t>(options_.max_bytes_in_store), quarter) - total_bytes();
  }

  size_t piece_bytes() const override { return kPieceBytes; }

 private:
  static Extent Between(uint64_t begin, uint64_t end) {
    return {static_cast<int64_t>(end - begin), end};
  }

  // Tries the ranges in turn for a piece that reaches beyond `offset`.
  void ReadFirstOf(std::vector<Store::Range> ranges, uint64_t offset, uint64_t end,
                   const Reply<OutputPiece>& done) {
    if (ranges.empty()) return done(OutputPiece{end});
    store_.Scan(ranges.front(), [=, this](const absl::StatusOr<Store::Entries>& found) {
      if (!found.ok()) return done(found.status());
      for (const auto& [key, bytes] : *found) {
        const uint64_t begin = keys::NumberIn(key);
        const uint64_t from = std::max(begin, offset);
        if (from < begin + bytes.size()) return done(OutputPiece{from, bytes.substr(from - begin)});
      }
      ReadFirstOf({ranges.begin() + 1, ranges.end()}, offset, end, done);
    });
  }

  // Erases the pieces that begin before `offset`, and then stores what is left of the extent.
  void EraseBefore(JobId id, uint64_t offset, const std::function<void()>& then) {
    store_.Scan({PiecesOf(id), PieceKey(id, offset)}, [this, id, then](const auto& found) {
      LogFailure(found.status());
      if (!found.ok()) return then();
      std::vector<Store::Write> writes;
      for (const auto& [key, bytes] : *found) writes.push_back({key, std::nullopt});
      if (const Extent extent = ExtentOf(id); extent.bytes > 0 && !found->empty()) {
        const auto& [key, bytes] = found->back();
        SetExtent(id, Between(keys::NumberIn(key) + bytes.size(), extent.end));
      }
      writes.push_back(extents().contains(id) ? ExtentWrite(id, ExtentOf(id))
                                              : Store::Write{ExtentKey(id), std::nullopt});
      CommitInParts(store_, std::move(writes));
      then();
    });
  }

  Store& store_;
  const Options options_;
  std::map<JobId, OutputPiece> small_pieces_;  // The last of each job that is being written.
};

}  // namespace

std::unique_ptr<OutputStore> MakeKeyedOutputStore(Store& store,
                                                  const OutputStore::Options& options) {
  return std::make_unique<KeyedOutputStore>(store, options);
}

}  // namespace muster::controller
