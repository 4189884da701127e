// The controller's state, which its services work on.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/rpc/identity.h"
#include "common/scheduler.h"
#include "controller/diagnosis/inspector.h"
#include "controller/diagnosis/remarks.h"
#include "controller/jobs/archive.h"
#include "controller/jobs/departures.h"
#include "controller/jobs/launch_failures.h"
#include "controller/jobs/lifecycle.h"
#include "controller/jobs/queue.h"
#include "controller/jobs/reconciler.h"
#include "controller/jobs/relations.h"
#include "controller/jobs/reservations.h"
#include "controller/jobs/signals.h"
#include "controller/names/name_expiry.h"
#include "controller/names/name_table.h"
#include "controller/nodes/node_table.h"
#include "controller/output/map_display.h"
#include "controller/output/outputs.h"

namespace muster::controller {

struct ControllerOptions {
  absl::Duration node_timeout = kDefaultNodeTimeout;
  // The controller serves one user's own machines, where an attached job starts at once as it does
  // without a service.
  bool personal = false;
  // Whether a stored node's agent can come back. Unset, all can.
  std::function<bool(const std::string& node)> may_return;
  Archive::Options archive;
  Outputs::Options outputs;
  NameTable::Quota names;
  Planner::Options planner;
};

struct Core {
  Core(Scheduler& scheduler, Store& store, const ControllerOptions& options)
      : scheduler(scheduler),
        store(store),
        personal(options.personal),
        archive(scheduler, store, options.archive),
        nodes(scheduler, store, options.node_timeout),
        lifecycle(scheduler, archive, nodes),
        reservations(nodes, lifecycle),
        planner(nodes, lifecycle, options.planner),
        queue(scheduler, archive, nodes, lifecycle, reservations, planner),
        departures(scheduler, nodes, lifecycle),
        relations(lifecycle),
        signals(nodes, lifecycle),
        names(scheduler, store, options.names),
        expiry(lifecycle, names),
        outputs(scheduler, store, archive, lifecycle, options.outputs),
        reconciler(nodes, lifecycle, relations, outputs),
        launch_failures(scheduler, nodes, lifecycle, planner, queue, outputs),
        remarks(lifecycle, outputs),
        map_display(nodes, lifecycle, outputs),
        inspector(scheduler, store, nodes, lifecycle, outputs) {}

  // A job as it is now, and its live state unless it has finished. NOT_FOUND if it is not the
  // caller's to see. `live` is valid during the call only.
  using Found = std::function<void(const absl::StatusOr<v1::Job>& job, LiveJob* live)>;
  void FindJob(const rpc::Identity& caller, JobId id, Found found);

  Scheduler& scheduler;
  Store& store;
  const bool personal;
  Archive archive;
  NodeTable nodes;
  Lifecycle lifecycle;
  Reservations reservations;
  Planner planner;
  Queue queue;
  Departures departures;
  Relations relations;
  Signals signals;
  NameTable names;
  NameExpiry expiry;
  Outputs outputs;
  Reconciler reconciler;
  LaunchFailures launch_failures;
  Remarks remarks;
  MapDisplay map_display;
  Inspector inspector;

  // Agents' answers to ReadPostedData.
  Observers<const wire::PostedData&> posted_data;
  uint64_t posted_reads = 0;
};

bool MaySee(const rpc::Identity& caller, const v1::Job& job);

}  // namespace muster::controller
