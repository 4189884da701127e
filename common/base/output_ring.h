// Shared memory by which bulk output goes from a shepherd straight to a `muster run` on its host.
// Its chunks still pass the agent and the controller, but say only where in the ring their bytes
// are. So they are ordered, repeated and acknowledged like any others.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "common/base/fd.h"
#include "common/base/mapping.h"

namespace muster {

class OutputRing {
 public:
  // The reader's descriptor. The token tells it from one of those numbers on another host.
  struct Address {
    int32_t pid = 0;
    int32_t fd = 0;
    std::string token;
    static auto Fields(auto& m) { return std::tie(m.pid, m.fd, m.token); }
  };

  // For the reader. Null if it cannot be made.
  static std::shared_ptr<const OutputRing> Create();
  const Address& address() const { return address_; }
  std::string_view Read(uint64_t position, size_t bytes) const;
  // The writer may reuse all that lies before it. Any thread may call this.
  void FreeUpTo(uint64_t position) const;

  // For the one writer. Nothing if the reader is elsewhere or another user, or has its writer.
  static std::optional<OutputRing> Claim(const Address& address);
  // Where that many bytes may be written in one piece; null if there is no room.
  char* Room(size_t bytes);
  // Keeps a piece of that room, and all before it, until the reader frees it. Returns its position.
  uint64_t Keep(std::string_view piece);

 private:
  struct Layout;

  Layout& layout() const;

  Address address_;
  Fd file_;
  Mapping mapping_;
  uint64_t written_ = 0;
};

}  // namespace muster
