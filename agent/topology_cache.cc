#include "agent/topology_cache.h"

#include <unistd.h>

#include <filesystem>

#include "common/base/codec.h"
#include "common/base/hash.h"
#include "common/base/posix.h"
#include "common/file_lock.h"

namespace muster::agent {
namespace {

constexpr size_t kMaxCacheBytes = 16 << 20;

struct CachedTopology {
  std::string xml;
  std::string hardware;
  // Of those two and the circumstances. It also shows a file that two runs have written at once.
  uint64_t seal = 0;
  static auto Fields(auto& m) { return std::tie(m.xml, m.hardware, m.seal); }

  uint64_t SealIn(uint64_t circumstances) const {
    return StableHash(hardware, StableHash(xml, circumstances));
  }
};

// Nothing if they cannot be told, or the user steers hwloc.
std::optional<uint64_t> Circumstances() {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with("HWLOC_")) return std::nullopt;
  }
  const std::optional<std::string> boot = ReadFile("/proc/sys/kernel/random/boot_id");
  if (!boot) return std::nullopt;
  return StableHash(*boot + ReadFile("/proc/self/cpuset").value_or("") +
                    Encode(keeper::Confines::OfThisProcess()));
}

}  // namespace

absl::StatusOr<Topology> RecallTopology(const std::string& file) {
  const std::optional<uint64_t> circumstances = Circumstances();
  if (!circumstances) return DiscoverTopology(/*with_devices=*/false);
  auto cached = Decode<CachedTopology>(ReadFile(file, kMaxCacheBytes).value_or(""));
  if (Topology topology; cached && cached->seal == cached->SealIn(*circumstances) &&
                         topology.hardware.ParseFromString(cached->hardware)) {
    topology.xml = std::move(cached->xml);
    return topology;
  }
  absl::StatusOr<Topology> found = DiscoverTopology(/*with_devices=*/false);
  if (!found.ok() || !MakePrivateDirectory(std::filesystem::path(file).parent_path()).ok())
    return found;
  cached = {found->xml, found->hardware.SerializeAsString()};
  cached->seal = cached->SealIn(*circumstances);
  unlink(file.c_str());
  WriteNewFile(file, Encode(*cached), 0600);
  return found;
}

}  // namespace muster::agent
