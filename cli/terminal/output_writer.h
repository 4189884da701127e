// Writes a job's output to this process's stdout and stderr.
//
// A thread does the writing. The descriptors are shared with the caller, so they cannot be made
// non-blocking, and the loop must go on while a reader is slow: in embedded mode it serves the
// ranks.
#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "common/base/output_ring.h"
#include "common/event_loop.h"
#include "muster/v1/jobs.pb.h"

namespace muster::cli {

class OutputWriter {
 public:
  // `on_progress` runs on the loop whenever something has been written or has failed to be.
  // Chunks that name bytes in the `ring` are written from there.
  OutputWriter(EventLoop& loop, std::shared_ptr<const OutputRing> ring,
               std::function<void()> on_progress);

  // Does not wait for a write that is stuck.
  ~OutputWriter();

  void Write(v1::StreamOutputResponse output);

  size_t unwritten_bytes() const { return unwritten_bytes_; }

  // The errno of the first write that failed, or 0. The other stream goes on.
  int error() const { return error_; }

 private:
  struct Shared;

  std::function<void()> on_progress_;
  std::shared_ptr<Shared> shared_;
  std::thread thread_;  // Started by the first output, which many jobs never have.
  size_t unwritten_bytes_ = 0;
  int error_ = 0;
  Lifetime lifetime_;
};

}  // namespace muster::cli
