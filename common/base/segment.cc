#include "common/base/segment.h"

#include <sys/stat.h>

#include "common/base/hash.h"

namespace muster::segment {

uint64_t Name::Hash() const {
  const uint64_t hash = StableHash(key, uint64_t{owner} << 8 | static_cast<uint8_t>(scope));
  return hash ^ (hash >> 32);  // The index uses the low bits, which alone mix poorly.
}

std::optional<Reader> Reader::Map(int fd, int protection) {
  struct stat file {};
  if (fstat(fd, &file) != 0 || static_cast<size_t>(file.st_size) < sizeof(Header)) {
    return std::nullopt;
  }
  Mapping mapping(fd, file.st_size, protection);
  if (!mapping) return std::nullopt;
  Reader reader(std::move(mapping));
  if (reader.header().magic != kMagic || reader.header().version != kVersion) return std::nullopt;
  return reader;
}

bool Reader::CatchUp() {
  const uint64_t file_bytes = header().file_bytes.load(std::memory_order_acquire);
  if (file_bytes > mapping_.size() && !mapping_.Resize(file_bytes)) lost_ = true;
  return !lost_;
}

// The writer grows the file before it publishes an offset into the new part, so catching up after
// reading an offset is what makes it safe to follow.
Reader::Probe Reader::Search(Offset index, const Name& name) {
  const uint64_t mask = At<Index>(index)->slots - 1;
  for (uint64_t slot = name.Hash() & mask;; slot = (slot + 1) & mask) {
    const Offset offset = SlotAt(index, slot).load(std::memory_order_acquire);
    if (offset == 0 || !CatchUp()) return {slot, 0};
    const Record& record = *At<Record>(offset);
    if (Name(record.scope, record.owner, record.key()) == name) return {slot, offset};
  }
}

const Record* Reader::FindExactly(const Name& name) {
  const Offset index = header().index.load(std::memory_order_acquire);
  if (!CatchUp()) return nullptr;
  const Offset found = Search(index, name).record;
  return found == 0 ? nullptr : At<Record>(found);
}

const Record* Reader::Find(const Name& name) {
  if (name.owner != kAnyRank || name.scope == Scope::kShared) return FindExactly(name);
  for (Rank rank = 0; rank < header().ranks; ++rank) {
    if (const Record* record = FindExactly({name.scope, rank, name.key})) return record;
  }
  return FindExactly({name.scope, kWholeJob, name.key});
}

bool Reader::IsCurrent(Rank rank) const {
  return EntryOf(rank).epoch.load(std::memory_order_acquire) ==
         header().epoch.load(std::memory_order_acquire);
}

}  // namespace muster::segment
