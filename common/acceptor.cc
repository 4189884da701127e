#include "common/acceptor.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "common/base/posix.h"
#include "common/log.h"

namespace muster {
namespace {

rlim_t DescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

// A new descriptor has the lowest free number, which shows how many are left at most.
bool IsDownToReserve(int any_descriptor) {
  constexpr rlim_t kLargestReserve = 128;
  const rlim_t limit = DescriptorLimit();
  const Fd next = Duplicate(any_descriptor);
  return !next || static_cast<rlim_t>(next.get()) >= limit - std::min(limit / 8, kLargestReserve);
}

}  // namespace

void Acceptor::Start() {
  accepting_ = loop_.OnReadable(listener_.get(), [this] { Accept(); });
}

void Acceptor::Accept() {
  if (options_.leaves_reserve && IsDownToReserve(listener_.get())) return Pause(EMFILE);
  Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (socket) return options_.on_connection(std::move(socket));
  if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) Pause(errno);
}

void Acceptor::Pause(int error) {
  accepting_ = loop_.After(kAcceptPause, [this] { Start(); });
  if (loop_.Now() < next_complaint_) return;
  next_complaint_ = loop_.Now() + absl::Minutes(1);
  log::Warning("connections of ", options_.callers, " have to wait: ", ErrorText(error),
               error == EMFILE ? Cat(" (ulimit -n is ", DescriptorLimit(), ")") : "");
}

}  // namespace muster
