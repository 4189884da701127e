#include "cli/terminal/job_control.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

namespace muster::cli {
namespace {

sigset_t SetOf(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

void ChangeMask(int how, int signal) {
  const sigset_t set = SetOf(signal);
  pthread_sigmask(how, &set, nullptr);
}

Fd DescriptorFor(int signal) {
  const sigset_t set = SetOf(signal);
  return Fd(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC));
}

bool IsPending(int signal) {
  sigset_t pending;
  return sigpending(&pending) == 0 && sigismember(&pending, signal) == 1;
}

}  // namespace

void JobControl::BlockSignals() {
  ChangeMask(SIG_BLOCK, SIGTSTP);
  ChangeMask(SIG_BLOCK, SIGCONT);
}

JobControl::JobControl(EventLoop& loop, std::function<void()> on_stop,
                       std::function<void()> on_continue)
    : loop_(loop),
      on_stop_(std::move(on_stop)),
      stops_(DescriptorFor(SIGTSTP)),
      continues_(DescriptorFor(SIGCONT)) {
  AwaitStop();
  continue_watch_ = loop.OnReadable(continues_.get(), [this, on_continue = std::move(on_continue)] {
    signalfd_siginfo taken{};
    if (read(continues_.get(), &taken, sizeof taken) < 0) return;
    on_continue();
    AwaitStop();
  });
}

void JobControl::AwaitStop() {
  stop_watch_ = loop_.OnReadable(stops_.get(), [this] {
    if (!IsPending(SIGTSTP)) return;
    stop_watch_.reset();
    on_stop_();
  });
}

void JobControl::Stop() {
  ChangeMask(SIG_UNBLOCK, SIGTSTP);
  ChangeMask(SIG_BLOCK, SIGTSTP);
  // In a process group that no shell controls, SIGTSTP stops nobody.
  if (!IsPending(SIGCONT)) raise(SIGSTOP);
}

}  // namespace muster::cli
