#include "agent/exchange/job_table.h"

#include "common/text.h"

namespace muster::agent {
namespace {

// Launches reach the nodes of a job within moments of each other, and a name may be a mistake.
constexpr absl::Duration kPatientLimit = absl::Seconds(30);
// The controller answers in a millisecond, if it is there.
constexpr absl::Duration kImpatientLimit = absl::Seconds(2);

}  // namespace

absl::Status NoSuchJob(const std::string& nspace) {
  return absl::NotFoundError(Cat("no job named '", nspace, "' is running"));
}

std::shared_ptr<JobData> JobTable::Find(const std::string& nspace) const {
  const auto found = jobs_.find(nspace);
  return found == jobs_.end() ? nullptr : found->second;
}

void JobTable::Add(const std::shared_ptr<JobData>& job) {
  jobs_[job->nspace()] = job;
  auto awaited = awaited_.extract(job->nspace());
  if (!awaited) return;
  for (auto& [number, request] : awaited.mapped().requests) {
    Await(std::move(request.nspaces), request.patient, request.waiter, std::move(request.then));
  }
}

void JobTable::NoteAbsent(const std::string& nspace, bool finished) {
  const auto found = awaited_.find(nspace);
  if (found == awaited_.end()) return;
  std::vector<std::pair<uint64_t, std::shared_ptr<Waiter>>> refused;
  for (const auto& [number, request] : found->second.requests) {
    if (finished || !request.patient) refused.emplace_back(number, request.waiter);
  }
  for (const auto& [number, waiter] : refused) {
    Forget(nspace, number);
    waiter->Answer(NoSuchJob(nspace));
  }
}

void JobTable::NoteComing(const std::string& nspace) {
  const auto found = awaited_.find(nspace);
  if (found == awaited_.end()) return;
  for (auto& [number, request] : found->second.requests)
    request.deadline = GiveUpAfter(kPatientLimit, nspace, number);
}

Subscription JobTable::GiveUpAfter(absl::Duration limit, const std::string& nspace,
                                   uint64_t number) {
  return executor_.After(limit, [this, nspace, number] {
    const std::shared_ptr<Waiter> waiter = awaited_.at(nspace).requests.at(number).waiter;
    Forget(nspace, number);
    waiter->Answer(NoSuchJob(nspace));
  });
}

void JobTable::Await(std::vector<std::string> nspaces, bool patient,
                     const std::shared_ptr<Waiter>& waiter, std::function<void(const Jobs&)> then) {
  if (!waiter->open()) return;
  Jobs jobs;
  for (const std::string& nspace : nspaces) {
    std::shared_ptr<JobData> job = Find(nspace);
    if (!job) break;
    jobs.push_back(std::move(job));
  }
  if (jobs.size() == nspaces.size()) {
    waiter->OnGivenUp(nullptr);
    return then(jobs);
  }

  const std::string missing = nspaces[jobs.size()];
  const uint64_t number = ++requests_made_;
  waiter->OnGivenUp([this, missing, number] { Forget(missing, number); });
  Subscription deadline = GiveUpAfter(patient ? kPatientLimit : kImpatientLimit, missing, number);
  const bool first = !awaited_.contains(missing);
  awaited_[missing].requests.emplace(
      number, Request{std::move(nspaces), patient, waiter, std::move(then), std::move(deadline)});
  if (first) Ask(missing);
}

// Asking again, instead of being told, also covers a controller that was away.
void JobTable::Ask(const std::string& nspace) {
  Awaited& awaited = awaited_.at(nspace);
  awaited.ask_again = executor_.After(awaited.backoff.Next(), [this, nspace] { Ask(nspace); });
  ask_(nspace);
}

void JobTable::Forget(const std::string& nspace, uint64_t number) {
  const auto found = awaited_.find(nspace);
  if (found == awaited_.end()) return;
  found->second.requests.erase(number);
  if (found->second.requests.empty()) awaited_.erase(found);
}

}  // namespace muster::agent
