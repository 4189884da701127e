// The controller's state, which its services work on.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/rpc/identity.h"
#include "common/scheduler.h"
#include "controller/jobs/archive.h"
#include "controller/jobs/lifecycle.h"
#include "controller/jobs/queue.h"
#include "controller/nodes/node_table.h"
#include "controller/output/outputs.h"

namespace muster::controller {

struct ControllerOptions {
  // Long enough for an agent to be restarted, and short enough for someone to wait for.
  absl::Duration node_timeout = absl::Seconds(15);
  Archive::Options archive;
  Outputs::Options outputs;
};

struct Core {
  Core(Scheduler& scheduler, Store& store, const ControllerOptions& options)
      : archive(store, options.archive),
        nodes(scheduler, store, options.node_timeout),
        lifecycle(scheduler, archive, nodes),
        queue(scheduler, archive, nodes, lifecycle),
        outputs(scheduler, archive, lifecycle, options.outputs) {}

  // A job as it is now, and its live state unless it has finished. NOT_FOUND if it is not the
  // caller's to see. `live` is valid during the call only.
  using Found = std::function<void(const absl::StatusOr<v1::Job>& job, LiveJob* live)>;
  void FindJob(const rpc::Identity& caller, JobId id, Found found);

  Archive archive;
  NodeTable nodes;
  Lifecycle lifecycle;
  Queue queue;
  Outputs outputs;
};

bool MaySee(const rpc::Identity& caller, const v1::Job& job);

}  // namespace muster::controller
