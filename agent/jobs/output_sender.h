// Passes one job's output from its shepherd to the controller, on a stream of its own, so that a
// slow reader holds up nothing else. It keeps no copy: the shepherd does, until it is acknowledged.
#pragma once

#include <string>

#include "agent/jobs/job_context.h"
#include "agent/jobs/output_format.h"
#include "agent/local/frame_pipe.h"

namespace muster::agent {

class OutputSender {
 public:
  OutputSender(const JobContext& context, const wire::LaunchJob& launch, FramePipe& shepherd)
      : context_(context),
        shepherd_(shepherd),
        nspace_(launch.outline().nspace()),
        formatter_(launch, context.own_node) {}

  void Add(const keeper::Output& output) { Add(output.sequence, formatter_.Format(output)); }
  void Add(const keeper::OutputInRing& piece);

  void AllowSpilling() { can_spill_ = true; }

  // The shepherd begins again with the oldest output that it holds.
  void NoteRewound() { retry_.reset(); }

 private:
  void Add(uint64_t sequence, v1::OutputChunk chunk);
  void Flush();
  void Open();
  void OnAnswer(const wire::OutputResponse& answer) const;
  void OnClosed();

  const JobContext& context_;
  FramePipe& shepherd_;
  const std::string nspace_;
  const OutputFormatter formatter_;
  rpc::ScopedStream stream_;  // Opened by the first output, which many jobs never have.

  bool can_spill_ = false;
  wire::OutputRequest batch_;
  size_t bytes_in_ring_ = 0;  // Of the batch.
  Subscription flush_;
  // After a stream has failed, output is dropped until the shepherd has begun again.
  Subscription retry_;
};

}  // namespace muster::agent
