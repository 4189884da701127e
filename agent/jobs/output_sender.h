// Passes one job's output from its shepherd to the controller, on a stream of its own, so that a
// slow reader holds up nothing else. It keeps no copy: the shepherd does, until it is acknowledged.
#pragma once

#include <functional>
#include <string>

#include "agent/jobs/output_format.h"
#include "agent/keeper/protocol.h"
#include "common/executor.h"
#include "common/job_model.h"
#include "common/rpc/stream.h"
#include "muster/internal/v1/control.pb.h"

namespace muster::agent {

class OutputSender {
 public:
  struct Ends {
    std::function<std::shared_ptr<rpc::Stream>()> open_stream;
    std::function<void(std::string frame)> tell_shepherd;
  };

  OutputSender(Executor& executor, const wire::LaunchJob& launch, std::string node, Ends ends)
      : executor_(executor),
        nspace_(launch.outline().nspace()),
        node_(std::move(node)),
        formatter_(launch, node_),
        ends_(std::move(ends)) {}

  void Add(const keeper::Output& output);

  void AllowSpilling() { can_spill_ = true; }

  // The shepherd begins again with the oldest output that it holds.
  void NoteRewound() { retry_.reset(); }

 private:
  void Flush();
  void Open();
  void OnAnswer(const wire::OutputResponse& answer) const;
  void OnClosed();

  Executor& executor_;
  const std::string nspace_;
  const std::string node_;
  const OutputFormatter formatter_;
  Ends ends_;
  rpc::ScopedStream stream_;  // Opened by the first output, which many jobs never have.

  bool can_spill_ = false;
  wire::OutputRequest batch_;
  Subscription flush_;
  // After a stream has failed, output is dropped until the shepherd has begun again.
  Subscription retry_;
};

}  // namespace muster::agent
