#include "cli/input_sender.h"

#include <fcntl.h>
#include <sys/epoll.h>

#include <array>
#include <cerrno>

#include "cli/report.h"
#include "common/base/posix.h"
#include "common/rpc/public_methods.h"

namespace muster::cli {
namespace {

constexpr size_t kBlockBytes = 256 << 10;

// Nothing tells a process that it has been brought to the foreground.
constexpr absl::Duration kBackgroundPause = absl::Milliseconds(200);

// Files and /dev/null cannot be waited for, and never need to be.
bool IsPollable(int fd) {
  const Fd poller(epoll_create1(EPOLL_CLOEXEC));
  epoll_event event{.events = EPOLLIN};
  return epoll_ctl(poller.get(), EPOLL_CTL_ADD, fd, &event) == 0;
}

// Reading the terminal from the background would stop this process, and so the job.
bool InBackground() {
  const pid_t foreground = tcgetpgrp(STDIN_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

}  // namespace

InputSender::InputSender(Client& client, uint64_t job_id, uint64_t offset)
    : client_(client),
      loop_(client.loop()),
      job_id_(job_id),
      pollable_(IsPollable(STDIN_FILENO)),
      offset_(offset) {
  // Another process may take the bytes between the poll and the read, as a pager does.
  if (pollable_) {
    own_.Reset(open(PathOfFd(STDIN_FILENO).c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  }
  AwaitInput();
}

void InputSender::AwaitInput() {
  waiting_ = pollable_ ? loop_.OnReadable(STDIN_FILENO, [this] { Read(); })
                       : loop_.After(absl::ZeroDuration(), [this] { Read(); });
}

void InputSender::Read() {
  if (pollable_ && InBackground()) {
    waiting_ = loop_.After(kBackgroundPause, [this] { AwaitInput(); });
    return;
  }
  const auto block = std::make_unique_for_overwrite<std::array<char, kBlockBytes>>();
  const ssize_t count = read(own_ ? own_.get() : STDIN_FILENO, block->data(), block->size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return AwaitInput();
  // nohup leaves a stdin that is open for writing only.
  if (count < 0 && errno != EBADF) Remark(Cat("cannot read stdin: ", ErrorText(errno)));
  waiting_.reset();
  Send(std::string(block->data(), std::max<ssize_t>(count, 0)), /*last=*/count <= 0);
}

void InputSender::Send(std::string data, bool last) {
  v1::WriteStdinRequest request;
  request.set_job_id(job_id_);
  request.set_offset(offset_);
  request.set_data(std::move(data));
  request.set_close(last);
  // Whatever makes this call fail also ends the job's other streams, where it is reported.
  call_ = client_.Persist(rpc::kWriteStdin, std::move(request), [this](const auto& response) {
    if (!response.ok() || response->closed()) return;
    offset_ = response->offset();
    AwaitInput();
  });
}

}  // namespace muster::cli
