#include "client-shim/client/connection.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <ctime>

#include "common/base/posix.h"
#include "common/base/thread_stacks.h"
#include "common/base/unix_socket.h"

namespace muster::shim {
namespace {

constexpr FrameSocket::Options kSocketOptions{.max_body_bytes = local::kMaxBodyBytes,
                                              .accept_descriptors = true};

// A node that starts thousands of ranks at once can be slow to greet each.
constexpr int kHelloTimeoutMs = 120'000;
// Longer than a keeper waits for its agent by default.
constexpr uint64_t kRedialLimitNs = 600'000'000'000;
constexpr int kRedialIntervalMs = 50;

// The connection whose thread this is.
thread_local const Connection* served_here = nullptr;

uint64_t MonotonicNs() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * uint64_t{1'000'000'000} + now.tv_nsec;
}

pmix_status_t StatusOf(local::Code code) {
  switch (code) {
    case local::Code::kOk: return PMIX_SUCCESS;
    case local::Code::kInvalid: return PMIX_ERR_BAD_PARAM;
    case local::Code::kNotFound: return PMIX_ERR_NOT_FOUND;
    case local::Code::kTimeout: return PMIX_ERR_TIMEOUT;
    case local::Code::kExhausted: return PMIX_ERR_OUT_OF_RESOURCE;
    case local::Code::kDenied: return PMIX_ERR_NO_PERMISSIONS;
    case local::Code::kUnsupported: return PMIX_ERR_NOT_SUPPORTED;
    case local::Code::kUnreachable: return PMIX_ERR_UNREACH;
    case local::Code::kExists: return PMIX_ERR_EXISTS;
    default: return PMIX_ERROR;
  }
}

Answer AnswerIn(Frame& frame) {
  const std::optional<local::Reply> reply = Decode<local::Reply>(frame.body);
  if (!reply) return {PMIX_ERR_COMM_FAILURE, "the agent's reply is malformed"};
  return {StatusOf(reply->code), std::string(reply->payload), std::move(frame.fd)};
}

Answer NoAgent(const std::string& reason) {
  return {PMIX_ERR_LOST_CONNECTION, "cannot reach this node's agent: " + reason};
}

}  // namespace

Answer Connection::Dial(std::optional<FrameSocket>& socket) const {
  Fd fd = ConnectUnix(address_);
  if (!fd) return NoAgent(address_ + ": " + ErrorText(errno));
  socket.emplace(std::move(fd), kSocketOptions);
  socket->Send(EncodeFrame(hello_));
  while (true) {
    pollfd readable{.fd = socket->fd(), .events = POLLIN};
    if (poll(&readable, 1, kHelloTimeoutMs) == 0) return NoAgent("it does not answer");
    const bool open = socket->Fill();
    if (std::optional<Frame> frame = socket->Next()) return AnswerIn(*frame);
    if (!open || socket->Oversized()) return NoAgent("it closed the connection");
  }
}

// A job's directory goes with the job, and then no agent will ever answer for it.
Answer Connection::DialUntilAnswered(std::optional<FrameSocket>& socket) const {
  const std::string job_directory(GetEnv(local::kJobDirectoryVariable));
  const uint64_t give_up_at = MonotonicNs() + kRedialLimitNs;
  while (true) {
    Answer answer = Dial(socket);
    const bool absent =
        answer.status == PMIX_ERR_LOST_CONNECTION || answer.status == PMIX_ERR_TIMEOUT;
    if (!absent || MonotonicNs() > give_up_at || access(job_directory.c_str(), F_OK) != 0) {
      return answer;
    }
    poll(nullptr, 0, kRedialIntervalMs);
  }
}

Answer Connection::Open(std::function<void(local::Event)> on_event) {
  on_event_ = std::move(on_event);
  Answer welcome = DialUntilAnswered(socket_);
  if (welcome.status != PMIX_SUCCESS) return welcome;
  last_tag_ = MonotonicNs();
  wake_.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake_) return {PMIX_ERR_OUT_OF_RESOURCE, "cannot make an eventfd: " + ErrorText(errno)};

  // The program's signals are for its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto run = [](void* self) -> void* {
    static_cast<Connection*>(self)->Run();
    return nullptr;
  };
  pthread_t thread{};
  const int error = StartGuestThread(thread, run, this);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) return {PMIX_ERR_OUT_OF_RESOURCE, "cannot start a thread: " + ErrorText(error)};
  thread_ = thread;
  return welcome;
}

void Connection::Close() {
  if (!thread_) return;
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  Wake();
  pthread_join(*std::exchange(thread_, std::nullopt), nullptr);
}

void Connection::SignOff(Done done) {
  Send(local::Finalize{}, [this, done = std::move(done)](Answer& answer) {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    done(answer);
  });
}

bool Connection::OnOwnThread() const { return served_here == this; }

void Connection::Wake() const { eventfd_write(wake_.get(), 1); }

void Connection::SendFrame(std::string frame, Done done) {
  std::unique_lock lock(mutex_);
  const bool too_large = frame.size() - sizeof(FrameHeader) > local::kMaxBodyBytes;
  if (failed_ || too_large) {
    lock.unlock();
    return Post([too_large, done = std::move(done)] {
      Answer answer = too_large ? Answer{PMIX_ERR_BAD_PARAM, "the request is too large"}
                                : NoAgent("the connection is closed");
      done(answer);
    });
  }
  const uint64_t tag = ++last_tag_;
  std::memcpy(frame.data() + offsetof(FrameHeader, tag), &tag, sizeof tag);
  if (socket_) socket_->SendCopy(frame);
  if (socket_ && socket_->unsent_bytes() > 0) Wake();
  pending_.push_back({tag, std::move(frame), std::move(done)});
}

void Connection::Post(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  if (closed_) {
    lock.unlock();
    return task();
  }
  tasks_.push_back(std::move(task));
  Wake();
}

void Connection::Await(const std::function<void(std::function<void()>)>& start) {
  sem_t over;
  sem_init(&over, 0, 0);
  start([&over] { sem_post(&over); });
  if (OnOwnThread()) {
    while (sem_trywait(&over) != 0) Pump();
  } else {
    while (sem_wait(&over) != 0) {
    }
  }
  sem_destroy(&over);
}

void Connection::Run() {
  served_here = this;
  std::unique_lock lock(mutex_);
  while (!failed_ || !closing_ || !tasks_.empty()) {
    lock.unlock();
    Pump();
    lock.lock();
  }
  closed_ = true;
}

// Does one thing, so that a callback which blocks can call it again.
void Connection::Pump() {
  if (RunOneTask() || DeliverOneAnswer()) return;
  std::unique_lock lock(mutex_);
  if (closing_) {
    lock.unlock();
    return FailPending();
  }
  std::array<pollfd, 2> fds = {pollfd{.fd = wake_.get(), .events = POLLIN}, pollfd{.fd = -1}};
  if (socket_) fds[1] = {.fd = socket_->fd(), .events = POLLIN};
  if (socket_ && socket_->unsent_bytes() > 0) fds[1].events |= POLLOUT;
  lock.unlock();

  poll(fds.data(), fds.size(), -1);
  eventfd_t ignored = 0;
  if (fds[0].revents != 0) eventfd_read(wake_.get(), &ignored);
  if (fds[1].revents == 0) return;

  lock.lock();
  socket_->Flush();
  if (socket_->Fill() && !socket_->Oversized()) return;
  socket_.reset();
  if (closing_) return;
  lock.unlock();
  Reconnect();
}

bool Connection::RunOneTask() {
  std::unique_lock lock(mutex_);
  if (tasks_.empty()) return false;
  const std::function<void()> task = std::move(tasks_.front());
  tasks_.pop_front();
  lock.unlock();
  task();
  return true;
}

bool Connection::DeliverOneAnswer() {
  std::unique_lock lock(mutex_);
  std::optional<Frame> frame = socket_ ? socket_->Next() : std::nullopt;
  if (!frame) return false;
  const auto pass_on = [&](local::Event& event) {
    lock.unlock();
    if (IsNews(event)) on_event_(std::move(event));
  };
  if (Dispatch<local::Event>(*frame, pass_on)) return true;
  const auto request = std::ranges::lower_bound(pending_, frame->tag, {}, &Pending::tag);
  if (request == pending_.end() || request->tag != frame->tag) return true;
  const Done done = std::move(request->done);
  pending_.erase(request);
  Answer answer = AnswerIn(*frame);
  lock.unlock();
  done(answer);
  return true;
}

// After a daemon's restart, events that may have been missed are sent again.
bool Connection::IsNews(const local::Event& event) {
  constexpr size_t kMaxRemembered = 8192;
  if (event.id == 0) return true;
  if (std::ranges::count(events_heard_, event.id) > 0) return false;
  if (events_heard_.size() == kMaxRemembered) events_heard_.pop_front();
  events_heard_.push_back(event.id);
  return true;
}

void Connection::Reconnect() {
  std::optional<FrameSocket> socket;
  const Answer welcome = DialUntilAnswered(socket);
  if (welcome.status != PMIX_SUCCESS) {
    std::fprintf(stderr, "muster: rank %u: %s\n", hello_.rank, welcome.payload.c_str());
    return FailPending();
  }
  const std::lock_guard lock(mutex_);
  socket_ = std::move(socket);
  for (const Pending& request : pending_) socket_->Send(request.frame);
}

void Connection::FailPending() {
  std::unique_lock lock(mutex_);
  failed_ = true;
  socket_.reset();
  for (Pending& request : pending_) {
    tasks_.emplace_back([done = std::move(request.done)] {
      Answer answer = NoAgent("the connection is closed");
      done(answer);
    });
  }
  pending_.clear();
}

}  // namespace muster::shim
