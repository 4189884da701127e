// What the two front ends need from the job that a rank belongs to.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agent/exchange/job_data.h"
#include "agent/local/activity.h"
#include "agent/local/controller_calls.h"
#include "agent/local/event_box.h"
#include "common/base/local_protocol.h"

namespace muster::agent {

// None of these destroys a session.
class JobHost {
 public:
  virtual const std::shared_ptr<JobData>& data() const = 0;

  virtual EventBox& events() = 0;
  virtual Activity& activity() = 0;
  // A rank has put one of PMI-2's node attributes.
  virtual Observers<>& node_attribute_put() = 0;
  virtual ControllerCalls& controller() = 0;

  // Whether a process of this user that shows this secret is one of the job's.
  virtual bool Admits(uid_t user, std::string_view secret) const = 0;

  // The topology file, as ranks see it.
  virtual std::string TopologyPath() const = 0;
  // Those that a recoverable job has gone on without.
  virtual const RankSet& dead() const = 0;

  virtual bool behind_gateway() const = 0;
  virtual void NoteInit(Rank rank, Protocol protocol) = 0;

  // Ranks wait for a debugger before their init returns.
  virtual bool held_in_init() const = 0;
  virtual void AwaitResume(const std::shared_ptr<Waiter>& waiter) = 0;
  // The rank's process closed its connection between init and finalize.
  virtual void NoteHangUp(Rank rank) = 0;

  virtual void Abort(Rank rank, int status, std::string_view message) = 0;

  // Ends the job over something that its protocol has no way to tell a rank.
  virtual void Fail(Rank rank, const absl::Status& status) = 0;

  virtual absl::Status CleanUpLater(std::vector<local::CleanupPath> paths) = 0;

 protected:
  ~JobHost() = default;
};

}  // namespace muster::agent
