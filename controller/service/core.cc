#include "controller/service/core.h"

#include "common/text.h"

namespace muster::controller {

bool MaySee(const rpc::Identity& caller, const v1::Job& job) {
  return caller.Has(rpc::Role::kAdmin) || caller.name == job.user();
}

void Core::FindJob(const rpc::Identity& caller, JobId id, Found found) {
  const auto missing = [id] { return absl::NotFoundError(Cat("there is no job ", Number(id))); };
  if (const Job* live = jobs.Find(id)) {
    if (!live->accepted() || !MaySee(caller, live->summary())) return found(missing(), nullptr);
    return found(scheduler.Describe(*live), live);
  }
  job_store.ListFinished(id, 1, [caller, id, missing, found = std::move(found)](const auto& jobs) {
    if (!jobs.ok()) return found(jobs.status(), nullptr);
    const bool is_it = !jobs->empty() && jobs->front().id() == Number(id);
    if (!is_it || !MaySee(caller, jobs->front())) return found(missing(), nullptr);
    found(jobs->front(), nullptr);
  });
}

}  // namespace muster::controller
