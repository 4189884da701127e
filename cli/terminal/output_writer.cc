#include "cli/terminal/output_writer.h"

#include <fcntl.h>

#include <cerrno>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "common/base/posix.h"

namespace muster::cli {
namespace {

// A pipe that gets more at once than it holds is widened, which spares its reader most wake-ups.
constexpr int kUsualPipeBytes = 64 << 10;
constexpr int kWidePipeBytes = 512 << 10;

size_t BytesIn(const v1::StreamOutputResponse& output) {
  size_t bytes = 0;
  for (const v1::OutputChunk& chunk : output.chunks())
    bytes += std::max<size_t>(chunk.data().size(), chunk.ring_bytes());
  return bytes;
}

// Returns an errno value, or 0.
int WriteChunks(const v1::StreamOutputResponse& output, const OutputRing* ring) {
  int error = 0;
  for (const v1::OutputChunk& chunk : output.chunks()) {
    const int fd = chunk.stream() == v1::OutputChunk::STREAM_STDERR ? STDERR_FILENO : STDOUT_FILENO;
    const bool in_ring = chunk.ring_bytes() > 0;
    const std::string_view bytes = in_ring ? ring->Read(chunk.ring_position(), chunk.ring_bytes())
                                           : std::string_view(chunk.data());
    if (bytes.size() > kUsualPipeBytes && fcntl(fd, F_GETPIPE_SZ) == kUsualPipeBytes)
      fcntl(fd, F_SETPIPE_SZ, kWidePipeBytes);
    if (!WriteAll(fd, bytes)) error = errno;
    if (in_ring) ring->FreeUpTo(chunk.ring_position() + chunk.ring_bytes());
  }
  return error;
}

}  // namespace

// The thread may outlive the writer, and touches nothing else once `stopped`.
struct OutputWriter::Shared {
  void Work(const std::function<void(size_t bytes, int error)>& report) {
    std::unique_lock lock(mutex);
    while (true) {
      wake.wait(lock, [this] { return stopped || !queue.empty(); });
      if (stopped) return;
      const v1::StreamOutputResponse output = std::move(queue.front());
      queue.pop_front();
      lock.unlock();
      const int error = WriteChunks(output, ring.get());
      lock.lock();
      if (!stopped) report(BytesIn(output), error);
    }
  }

  std::shared_ptr<const OutputRing> ring;
  std::mutex mutex;
  std::condition_variable wake;
  std::deque<v1::StreamOutputResponse> queue;
  bool stopped = false;
};

OutputWriter::OutputWriter(EventLoop& loop, std::shared_ptr<const OutputRing> ring,
                           std::function<void()> on_progress)
    : on_progress_(std::move(on_progress)), shared_(std::make_shared<Shared>()), lifetime_(loop) {
  shared_->ring = std::move(ring);
}

OutputWriter::~OutputWriter() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->stopped = true;
  }
  shared_->wake.notify_one();
  unwritten_bytes_ == 0 ? thread_.join() : thread_.detach();
}

void OutputWriter::Write(v1::StreamOutputResponse output) {
  unwritten_bytes_ += BytesIn(output);
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->queue.push_back(std::move(output));
  }
  shared_->wake.notify_one();
  if (thread_.joinable()) return;
  thread_ = std::thread(&Shared::Work, shared_, [this](size_t bytes, int error) {
    lifetime_.Post([this, bytes, error] {
      unwritten_bytes_ -= bytes;
      if (error_ == 0) error_ = error;
      on_progress_();
    });
  });
}

}  // namespace muster::cli
