#include "controller/controller.h"

#include "controller/service/services.h"
#include "controller/store/keys.h"

namespace muster::controller {

Controller::Controller(Scheduler& scheduler, Store& store, const ControllerOptions& options)
    : may_return_(options.may_return), core_(scheduler, store, options) {
  ServeJobs(router_, core_);
  ServeOutput(router_, core_);
  ServeNodes(router_, core_);
  ServeConnections(router_, core_);
  ServeNames(router_, core_);
  ServeRanks(router_, core_);
  ServeAgents(router_, core_, stdin_service_);
  router_.set_refusal(absl::UnavailableError("it is standing by"));
}

void Controller::Load(Loaded done) {
  core_.store.Scan(
      Store::Range::Only(keys::kCopying), [this, done = std::move(done)](const auto& marks) {
        if (!marks.ok()) return done(marks.status());
        if (!marks->empty())
          return done(absl::FailedPreconditionError("the store is a copy that was not finished"));
        core_.outputs.Load([this, done](const absl::Status& status) {
          return status.ok() ? LoadNodes(done) : done(status);
        });
      });
}

void Controller::LoadNodes(const Loaded& done) {
  const auto restore = [this, done](const auto& nodes) {
    if (!nodes.ok()) return done(nodes.status());
    for (const wire::NodeRecord& node : *nodes) {
      if (!may_return_ || may_return_(node.peer().name())) core_.nodes.Restore(node);
    }
    LoadJobsAndNames(done);
  };
  ScanRecords<wire::NodeRecord>(core_.store, Store::Range::Under(keys::kNodes), restore);
}

void Controller::LoadJobsAndNames(const Loaded& done) {
  core_.archive.Load([this, done](auto jobs) {
    if (!jobs.ok()) return done(jobs.status());
    for (wire::LiveJobRecord& job : *jobs) core_.queue.Restore(std::move(job));
    core_.outputs.Restore();
    core_.names.Load([this, done](const absl::Status& status) {
      if (!status.ok()) return done(status);
      core_.reconciler.Restore();
      for (const auto& [name, node] : core_.nodes.all()) {
        if (may_return_ && !may_return_(name))
          core_.nodes.DeclareLost(name, "the service was started again without it");
      }
      core_.expiry.ExpireOrphans();
      router_.set_refusal(absl::OkStatus());
      done(status);
    });
  });
}

}  // namespace muster::controller
