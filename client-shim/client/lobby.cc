#include "client-shim/client/lobby.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>

#include "common/base/fd.h"

namespace muster::shim {
namespace {

// Most programs fence only as they start and end, and are spared the file.
constexpr uint32_t kRingsBeforeLobby = 8;
// Longer than the kernel's tick, since a nearer deadline costs each wait the setting of a timer.
constexpr timespec kLobbyPatience{.tv_nsec = 10'000'000};
// So where some rank never comes here, the others lose a sixth of a millisecond on each fence.
constexpr uint32_t kRingsWhileClosed = 64;

int64_t UnixMicroseconds() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * 1'000'000 + now.tv_nsec / 1000;
}

Mapping MapLobby(const std::string& path, size_t bytes) {
  // Going past the limit would end the program, and so would a store into a hole on a full disk.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < bytes) return {};
  const Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file || fallocate(file.get(), 0, 0, static_cast<off_t>(bytes)) != 0) return {};
  return {file.get(), bytes, PROT_READ | PROT_WRITE};
}

void WakeAll(void* futex) { syscall(SYS_futex, futex, FUTEX_WAKE, INT_MAX); }

}  // namespace

bool Lobby::IsOpen(const segment::Bell& bell) {
  if (bell.rings() < kRingsBeforeLobby || job_directory_.empty()) return false;
  if (!mapping_)
    mapping_ = MapLobby(job_directory_ + "/.muster-lobby", sizeof(Head) + ranks_ * sizeof(int64_t));
  return *mapping_ && bell.rings() >= head().opens_at;
}

bool Lobby::Pass(const segment::Bell& bell) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || !IsOpen(bell)) return false;
  // An earlier process of this rank may have died here, and must not be counted as well.
  const bool vacant = entered_at(self_).exchange(UnixMicroseconds()) == 0;
  while (!vacant && !Break(head().tally, bell)) {
  }
  const bool passed = vacant && Enter(bell);
  entered_at(self_) = 0;
  return passed;
}

bool Lobby::Enter(const segment::Bell& bell) {
  while (true) {
    Tally before = head().tally;
    Tally after = before;
    if (++after.entered < ranks_) {
      if (head().tally.compare_exchange_strong(before, after)) return Await(before, bell);
      continue;
    }
    const local::FencePassed account = Account();
    after.entered = 0;
    ++after.passes;
    if (!head().tally.compare_exchange_strong(before, after)) continue;
    WakeAll(&head().tally);
    report_(account);
    return true;
  }
}

// No later fence can pass without this rank, so a pass is this fence's.
bool Lobby::Await(Tally before, const segment::Bell& bell) {
  while (true) {
    const Tally now = head().tally;
    if (now.passes != before.passes || now.breaks != before.breaks)
      return now.passes != before.passes;
    // A signal counts as the end of patience too, since a frequent one would renew it for ever.
    if (syscall(SYS_futex, &head().tally, FUTEX_WAIT, std::bit_cast<uint32_t>(now),
                &kLobbyPatience) != 0 &&
        errno != EAGAIN)
      Break(now, bell);
  }
}

bool Lobby::Break(Tally current, const segment::Bell& bell) {
  head().opens_at = bell.rings() + kRingsWhileClosed;
  const Tally after{0, current.passes, static_cast<uint8_t>(current.breaks + 1)};
  if (!head().tally.compare_exchange_strong(current, after)) return false;
  WakeAll(&head().tally);
  return true;
}

local::FencePassed Lobby::Account() const {
  local::FencePassed account{UnixMicroseconds()};
  account.waited_microseconds.reserve(ranks_);
  for (Rank rank = 0; rank < ranks_; ++rank)
    account.waited_microseconds.push_back(
        std::max<int64_t>(account.unix_microseconds - entered_at(rank), 0));
  return account;
}

}  // namespace muster::shim
