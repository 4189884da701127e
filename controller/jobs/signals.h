// Signals that do not end a job. Each is numbered and stored before it is sent, and is sent again
// to a node that may have missed it. The node drops what it has delivered before.
#pragma once

#include <span>
#include <string>

#include "controller/jobs/lifecycle.h"

namespace muster::controller {

class Signals {
 public:
  Signals(NodeTable& nodes, Lifecycle& lifecycle);

  // To those ranks of a job that has been placed, or to all if there are none. When `done` is told
  // OK, the signal will reach every one of them that is still running by then.
  void Send(LiveJob& job, int signal, std::span<const wire::Members> ranks,
            const std::string& request_id, Store::Committed done);

  // Notes a request in the job's record. Returns false if it was there already.
  static bool NoteRequest(LiveJob& job, const std::string& request_id);

  // Before the reports of a node that has registered.
  static void NoteReturn(LiveJob& job, const std::string& node) {
    job.SignalsOn(node).counted = false;
  }

 private:
  void OnReport(LiveJob& job, const std::string& node, const wire::JobReport& report);
  void SendDue(LiveJob& job, const std::string& node);

  NodeTable& nodes_;
  Lifecycle& lifecycle_;
  Subscription on_report_;
};

}  // namespace muster::controller
