// The shared-memory segment that holds one job's data on one node, and how to read it.
//
//   Header | RankEntry for each rank | records and indexes, in the order they were appended
//
// The agent is the only writer. It appends a record and then publishes its offset in the index, a
// hash table with linear probing; when that fills, it appends a larger one and publishes that.
// Nothing published is ever moved, so readers in other processes need no lock.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>

#include "common/base/ids.h"
#include "common/base/mapping.h"

namespace muster {

// Who may read a value.
enum class Scope : uint8_t {
  kLocal = 1,   // Ranks on the owner's node.
  kRemote = 2,  // Ranks on other nodes.
  kGlobal = 3,  // Both.
  kShared = 4,  // Everyone, by key alone: PMI has one key space for a job.
  kAgent = 5,   // The agent's own notes, which are here to outlive it.
};

namespace segment {

inline constexpr uint32_t kMagic = 0x4745534d;  // "MSEG"
inline constexpr uint32_t kVersion = 1;

using Offset = uint64_t;  // From the start of the segment; 0 is none.

struct Header {
  uint32_t magic;
  uint32_t version;
  uint32_t ranks;
  // A fence was asked to collect data, and left that to direct modex because of its size.
  std::atomic<uint32_t> collection_owed;
  std::atomic<uint64_t> file_bytes;
  uint64_t used_bytes;
  std::atomic<Offset> index;
  // Advances when a fence passes without carrying data that is new on some other node.
  std::atomic<uint64_t> epoch;
  uint32_t reserved;
};

struct RankEntry {
  Offset newest_record;
  // For a rank on another node: its data is here up to this version, and was whole in this epoch.
  uint64_t version;
  std::atomic<uint64_t> epoch;
  uint64_t state;  // The agent's.
  uint64_t reserved;
};

// Followed by `slots` atomic offsets of records. `slots` is a power of two.
struct Index {
  uint64_t slots;
  uint64_t used;
};

// Followed by the value, which is therefore aligned, and then the key.
struct Record {
  Offset previous;  // The same owner's record before this one.
  uint32_t value_bytes;
  uint32_t key_bytes;
  Rank owner;
  Scope scope;

  std::string_view value() const { return {reinterpret_cast<const char*>(this + 1), value_bytes}; }
  std::string_view key() const { return {value().data() + value_bytes, key_bytes}; }
};

// What a record is filed under. A later record of the same name takes its place in the index.
struct Name {
  // Local and global values replace each other, since readers on this node see both.
  Name(Scope scope, Rank owner, std::string_view key)
      : scope(scope == Scope::kLocal ? Scope::kGlobal : scope),
        owner(scope == Scope::kShared ? kAnyRank : owner),
        key(key) {}

  uint64_t Hash() const;
  bool operator==(const Name&) const = default;

  Scope scope;
  Rank owner;
  std::string_view key;
};

// Reads a segment. Not safe for threads; results are valid until the next call.
class Reader {
 public:
  // Returns nothing if `fd` cannot be mapped or is not a segment of this version. The descriptor
  // is not needed afterwards.
  static std::optional<Reader> Map(int fd, int protection = PROT_READ);

  // Looks a value up, without a system call unless the segment has grown. The owner may be
  // kAnyRank, which costs a lookup for each rank. Null if there is none, or if `lost`.
  const Record* Find(const Name& name);

  // Whether the data of `rank`, which is on another node, can be trusted without asking its agent.
  bool IsCurrent(Rank rank) const;

  // The segment has grown past what this process can map. The reader is of no more use.
  bool lost() const { return lost_; }

  const Header& header() const { return *At<Header>(0); }

 protected:
  explicit Reader(Mapping mapping) : mapping_(std::move(mapping)) {}

  template <class T>
  T* At(Offset offset) const {
    return reinterpret_cast<T*>(mapping_.data() + offset);
  }

  RankEntry& EntryOf(Rank rank) const { return At<RankEntry>(sizeof(Header))[rank]; }

  std::atomic<Offset>& SlotAt(Offset index, uint64_t slot) const {
    return At<std::atomic<Offset>>(index + sizeof(Index))[slot];
  }

  struct Probe {
    uint64_t slot;
    Offset record;  // 0 if the slot is the free one where the name belongs.
  };
  Probe Search(Offset index, const Name& name);

  // Extends the mapping to all that the writer has published so far.
  bool CatchUp();
  bool Remap(size_t bytes) { return mapping_.Resize(bytes); }

 private:
  const Record* FindExactly(const Name& name);

  Mapping mapping_;
  bool lost_ = false;
};

}  // namespace segment
}  // namespace muster
