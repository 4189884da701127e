#include "common/event_loop.h"

#include <absl/time/clock.h>
#include <event2/event.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <utility>

#include "common/check.h"

namespace muster {
namespace {

struct Event : std::enable_shared_from_this<Event> {
  ~Event() { event_free(raw); }

  static void Fire(int /*fd*/, int16_t /*what*/, void* self) {
    // The handler may drop its own subscription.
    const std::shared_ptr<Event> alive = static_cast<Event*>(self)->shared_from_this();
    alive->handler();
  }

  event* raw = nullptr;
  std::function<void()> handler;
};

event_base* NewBase() {
  event_config* config = event_config_new();
  event_config_set_flag(
      config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NO_CACHE_TIME);
  event_base* base = event_base_new_with_config(config);
  event_config_free(config);
  return base;
}

}  // namespace

EventLoop::EventLoop()
    : base_(NewBase(), event_base_free), wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  MUSTER_CHECK(base_ != nullptr && wake_);
  // Each write is an edge, so the count need never be read.
  on_wake_ = Watch(wake_.get(), EV_READ | EV_PERSIST | EV_ET, nullptr, [] {});
}

// Tasks may own subscriptions, and may post others as they are destroyed.
EventLoop::~EventLoop() {
  while (!posted_.empty()) std::exchange(posted_, {});
}

void EventLoop::Post(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  posted_.push_back(std::move(task));
  const bool was_awake = std::exchange(awake_, true);
  lock.unlock();  // The loop's first step on waking is to take it.
  if (!was_awake && std::this_thread::get_id() != thread_) eventfd_write(wake_.get(), 1);
}

Subscription EventLoop::Watch(int fd, int16_t what, const timeval* delay,
                              std::function<void()> handler) {
  auto watch = std::make_shared<Event>();
  watch->handler = std::move(handler);
  watch->raw = event_new(base_.get(), fd, what, Event::Fire, watch.get());
  MUSTER_CHECK(watch->raw != nullptr && event_add(watch->raw, delay) == 0);
  return watch;
}

Subscription EventLoop::After(absl::Duration delay, std::function<void()> task) {
  // libevent's arithmetic overflows long before timeval does.
  constexpr absl::Duration kLongest = absl::Hours(24 * 365 * 50);
  const timeval time = absl::ToTimeval(std::clamp(delay, absl::ZeroDuration(), kLongest));
  return Watch(-1, 0, &time, std::move(task));
}

absl::Time EventLoop::Now() const { return absl::Now(); }

Subscription EventLoop::OnReadable(int fd, std::function<void()> handler) {
  return Watch(fd, EV_READ | EV_PERSIST, nullptr, std::move(handler));
}

Subscription EventLoop::OnWritable(int fd, std::function<void()> handler) {
  return Watch(fd, EV_WRITE | EV_PERSIST, nullptr, std::move(handler));
}

Subscription EventLoop::OnSignal(int signal, std::function<void()> handler) {
  return Watch(signal, EV_SIGNAL | EV_PERSIST, nullptr, std::move(handler));
}

void EventLoop::Run() {
  // Tasks that post tasks get a few turns in a row, and then descriptors get theirs.
  constexpr int kTurns = 8;
  while (!stopping_) {
    bool more = RunPosted();
    for (int turn = 1; more && turn < kTurns; ++turn) more = RunPosted();
    if (!stopping_) event_base_loop(base_.get(), EVLOOP_ONCE | (more ? EVLOOP_NONBLOCK : 0));
  }
  stopping_ = false;
}

void EventLoop::Stop() { stopping_ = true; }

bool EventLoop::RunPosted() {
  std::unique_lock lock(mutex_);
  awake_ = true;
  std::vector<std::function<void()>> tasks = std::exchange(posted_, {});
  lock.unlock();
  for (std::function<void()>& task : tasks) std::exchange(task, nullptr)();
  lock.lock();
  awake_ = !posted_.empty();
  return awake_;
}

}  // namespace muster
