#include "agent/exchange/segment_writer.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>

#include "common/base/posix.h"
#include "common/check.h"
#include "common/text.h"

namespace muster::agent {
namespace {

using segment::Header;
using segment::Index;
using segment::Offset;
using segment::Record;

// The file is sparse: only pages that are touched take memory.
constexpr uint64_t kFirstFileBytes = 256 << 10;
constexpr uint64_t kFirstIndexSlots = 128;

absl::Status CannotHold(std::string_view step) {
  return absl::ResourceExhaustedError(
      Cat("cannot ", step, " the job's shared memory: ", ErrorText(errno)));
}

bool IsExported(Scope scope) { return scope != Scope::kLocal && scope != Scope::kAgent; }

}  // namespace

absl::StatusOr<SegmentWriter> SegmentWriter::Create(uint32_t ranks, uint64_t max_bytes) {
  const uint64_t used_bytes = sizeof(Header) + uint64_t{ranks} * sizeof(segment::RankEntry);
  const uint64_t file_bytes = std::max(kFirstFileBytes, std::bit_ceil(used_bytes));
  const Header header{.magic = segment::kMagic,
                      .version = segment::kVersion,
                      .ranks = ranks,
                      .file_bytes = file_bytes,
                      .used_bytes = used_bytes,
                      .epoch = 1};
  Fd file(memfd_create("muster-segment", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // The seal spares readers SIGBUS; the mode keeps them from opening it again for writing.
  if (!file || ftruncate(file.get(), static_cast<off_t>(file_bytes)) != 0 ||
      pwrite(file.get(), &header, sizeof header, 0) != sizeof header ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0 ||
      fchmod(file.get(), 0400) != 0) {
    return CannotHold("create");
  }
  absl::StatusOr<SegmentWriter> writer = Adopt(std::move(file), max_bytes);
  if (writer.ok()) MUSTER_RETURN_IF_ERROR(writer->MakeRoomInIndex());
  return writer;
}

absl::StatusOr<SegmentWriter> SegmentWriter::Adopt(Fd file, uint64_t max_bytes) {
  std::optional<Reader> reader = Map(file.get(), PROT_READ | PROT_WRITE);
  if (!reader) return CannotHold("map");
  return SegmentWriter(*std::move(reader), std::move(file), max_bytes);
}

absl::StatusOr<Offset> SegmentWriter::Allocate(uint64_t bytes) {
  const Offset start = header().used_bytes;
  const uint64_t end =
      start + (bytes + alignof(uint64_t) - 1) / alignof(uint64_t) * alignof(uint64_t);
  if (end > max_bytes_) {
    return absl::ResourceExhaustedError(
        Cat("the job's data on this node would exceed its limit of ", max_bytes_, " bytes"));
  }
  if (end > header().file_bytes) {
    const uint64_t file_bytes = std::bit_ceil(end);
    if (ftruncate(file_.get(), static_cast<off_t>(file_bytes)) != 0 || !Remap(file_bytes)) {
      return CannotHold("grow");
    }
    mutable_header().file_bytes.store(file_bytes, std::memory_order_release);
  }
  mutable_header().used_bytes = end;
  return start;
}

// Keeps the index at most half full, so that every search ends at a free slot.
absl::Status SegmentWriter::MakeRoomInIndex() {
  const Offset old = header().index;
  const Index before = old == 0 ? Index{} : *At<Index>(old);
  if (before.used < before.slots / 2) return absl::OkStatus();
  const uint64_t slots = std::max(kFirstIndexSlots, before.slots * 4);
  const absl::StatusOr<Offset> grown = Allocate(sizeof(Index) + slots * sizeof(Offset));
  if (!grown.ok()) return grown.status();
  *At<Index>(*grown) = {.slots = slots, .used = before.used};
  for (uint64_t slot = 0; slot < before.slots; ++slot) {
    const Offset offset = SlotAt(old, slot);
    if (offset == 0) continue;
    const Record& record = *At<Record>(offset);
    SlotAt(*grown, Search(*grown, {record.scope, record.owner, record.key()}).slot) = offset;
  }
  mutable_header().index.store(*grown, std::memory_order_release);
  return absl::OkStatus();
}

absl::Status SegmentWriter::Append(Scope scope, Rank owner, std::string_view key,
                                   std::string_view value) {
  MUSTER_RETURN_IF_ERROR(MakeRoomInIndex());
  const absl::StatusOr<Offset> offset = Allocate(sizeof(Record) + value.size() + key.size());
  if (!offset.ok()) return offset.status();

  const bool chained = IsExported(scope) && owner < header().ranks;
  *At<Record>(*offset) = {.previous = chained ? EntryOf(owner).newest_record : 0,
                          .value_bytes = static_cast<uint32_t>(value.size()),
                          .key_bytes = static_cast<uint32_t>(key.size()),
                          .owner = owner,
                          .scope = scope};
  char* bytes = At<char>(*offset + sizeof(Record));
  value.copy(bytes, value.size());
  key.copy(bytes + value.size(), key.size());
  // The next agent follows this, wherever this one is killed.
  if (chained)
    std::atomic_ref(EntryOf(owner).newest_record).store(*offset, std::memory_order_release);

  const Offset index = header().index;
  const Probe probe = Search(index, {scope, owner, key});
  if (probe.record == 0) ++At<Index>(index)->used;
  SlotAt(index, probe.slot).store(*offset, std::memory_order_release);
  return absl::OkStatus();
}

absl::StatusOr<Offset> SegmentWriter::OpenNote(std::string_view key, size_t words) {
  const segment::Name name(Scope::kAgent, kWholeJob, key);
  if (Find(name) == nullptr) {
    const std::string zeros(words * sizeof(uint64_t), '\0');
    MUSTER_RETURN_IF_ERROR(Append(name.scope, name.owner, key, zeros));
  }
  return Search(header().index, name).record + sizeof(Record);
}

std::vector<const Record*> SegmentWriter::ExportedSince(Rank rank, Offset since) const {
  std::vector<const Record*> records;
  for (Offset at = EntryOf(rank).newest_record; at > since; at = records.back()->previous) {
    records.push_back(At<Record>(at));
  }
  std::ranges::reverse(records);
  return records;
}

Fd SegmentWriter::ShareForReading() const {
  return Fd(open(PathOfFd(file_.get()).c_str(), O_RDONLY | O_CLOEXEC));
}

Fd SegmentWriter::ShareForKeeping() const { return Duplicate(file_.get()); }

}  // namespace muster::agent
