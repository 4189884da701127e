#include "client-shim/client/lobby.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "common/base/fd.h"

namespace muster::shim {
namespace {

// Most programs fence only as they start and end, and are spared the file.
constexpr uint32_t kRingsBeforeLobby = 8;
// So a program that gains nothing loses a sixth of a millisecond on each fence at the most.
constexpr uint32_t kRingsWhileClosed = 64;

}  // namespace

void Lobby::Map() {
  const auto bytes = static_cast<off_t>(sizeof(Head) + seats_ * sizeof(Seat));
  const Fd file(
      open((job_directory_ + "/.muster-lobby").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  // Going past the limit would end the program, and so would a store into a hole on a full disk.
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const bool usable = file && limit.rlim_cur >= static_cast<rlim_t>(bytes) &&
                      fallocate(file.get(), 0, 0, bytes) == 0;
  mapping_ = usable ? Mapping(file.get(), bytes, PROT_READ | PROT_WRITE) : Mapping();
}

bool Lobby::IsOpen(uint32_t rings) {
  if (seats_ < 2 || rings < kRingsBeforeLobby || job_directory_.empty()) return false;
  if (!mapping_) Map();
  return *mapping_ && rings >= head().opens_at;
}

void Lobby::Close(uint32_t rings) {
  head().opens_at = rings + kRingsWhileClosed;
  head().entered = 0;
}

std::optional<local::Arrivals> Lobby::Enter(const local::Arrivals::Entrant& self) {
  seat(seat_).rank = self.rank;
  seat(seat_).unix_microseconds = self.unix_microseconds;
  seat(seat_).tag = self.tag;
  if (++head().entered < seats_) return std::nullopt;
  head().entered = 0;
  local::Arrivals all;
  all.entrants.reserve(seats_);
  for (uint32_t index = 0; index < seats_; ++index) {
    if (const uint64_t tag = seat(index).tag; tag != 0)
      all.entrants.push_back({seat(index).rank, tag, seat(index).unix_microseconds});
  }
  return all;
}

void Lobby::Leave() { seat(seat_).tag = 0; }

}  // namespace muster::shim
