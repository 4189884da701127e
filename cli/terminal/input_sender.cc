#include "cli/terminal/input_sender.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <climits>

#include "common/base/posix.h"
#include "common/program/report.h"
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

InputSender::InputSender(Client& client, uint64_t job_id, uint64_t offset,
                         std::function<void()> on_change)
    : client_(client),
      loop_(client.loop()),
      job_id_(job_id),
      on_change_(std::move(on_change)),
      pollable_(IsPollable(STDIN_FILENO)),
      offset_(offset) {
  // Another process may take the bytes between the poll and the read, as a pager does.
  if (pollable_) {
    own_.Reset(open(PathOfFd(STDIN_FILENO).c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  }
  AwaitInput();
}

void InputSender::Resize(const v1::OutputFormat::Terminal& size) {
  unsent_size_ = size;
  if (waiting_) AwaitInput();
}

void InputSender::AwaitInput() {
  if (unsent_size_) return Send({});
  waiting_ = pollable_ ? loop_.OnReadable(STDIN_FILENO, [this] { Read(); })
                       : loop_.After(absl::ZeroDuration(), [this] { Read(); });
}

// Empty if there is nothing, or no way to look at it.
std::string InputSender::Peek() const {
  std::string page(PIPE_BUF, '\0');
  ssize_t count = pread(STDIN_FILENO, page.data(), page.size(), lseek(STDIN_FILENO, 0, SEEK_CUR));
  if (count < 0) count = recv(STDIN_FILENO, page.data(), page.size(), MSG_PEEK | MSG_DONTWAIT);
  if (const std::optional<FdPair> copy = count < 0 ? MakePipe() : std::nullopt;
      copy && tee(STDIN_FILENO, copy->second.get(), page.size(), SPLICE_F_NONBLOCK) > 0)
    count = read(copy->first.get(), page.data(), page.size());
  return page.substr(0, std::max<ssize_t>(count, 0));
}

void InputSender::Read() {
  if (pollable_ && InBackground()) {
    waiting_ = loop_.After(kBackgroundPause, [this] { AwaitInput(); });
    return;
  }
  v1::WriteStdinRequest request;
  if (offset_ == 0) request.set_data(Peek());
  has_lent_ = !request.data().empty();
  request.set_until_read(has_lent_);
  if (has_lent_) return Send(std::move(request));

  const auto block = std::make_unique_for_overwrite<std::array<char, kBlockBytes>>();
  const ssize_t count = read(fd(), block->data(), block->size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return AwaitInput();
  // nohup leaves a stdin that is open for writing only.
  if (count < 0 && errno != EBADF) Remark(Cat("cannot read stdin: ", ErrorText(errno)));
  request.set_data(block->data(), std::max<ssize_t>(count, 0));
  request.set_close(count <= 0);
  Send(std::move(request));
}

void InputSender::Send(v1::WriteStdinRequest request) {
  waiting_.reset();
  request.set_job_id(job_id_);
  request.set_offset(offset_);
  if (unsent_size_) *request.mutable_terminal() = *std::exchange(unsent_size_, std::nullopt);
  call_ = client_.Persist(rpc::kWriteStdin, std::move(request),
                          std::bind_front(&InputSender::OnAnswer, this));
}

// Whatever makes the call fail also ends the job's other streams, where it is reported.
void InputSender::OnAnswer(const absl::StatusOr<v1::WriteStdinResponse>& response) {
  if (std::exchange(has_lent_, false) && response.ok()) {
    std::array<char, PIPE_BUF> taken{};
    std::ignore = read(fd(), taken.data(), std::min<uint64_t>(response->offset(), taken.size()));
  }
  is_closed_ = !response.ok() || response->closed();
  if (!is_closed_) {
    offset_ = response->offset();
    AwaitInput();
  }
  on_change_();
}

}  // namespace muster::cli
