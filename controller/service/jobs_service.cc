// The Jobs service, but for output and input.

#include <absl/strings/numbers.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "common/rpc/public_methods.h"
#include "controller/job/outcome.h"
#include "controller/scheduling/validation.h"
#include "controller/service/services.h"

namespace muster::controller {
namespace {

using rpc::Responder;

constexpr uint32_t kDefaultPageSize = 100;
constexpr uint32_t kMaxPageSize = 1000;
// Below the 4 MiB that gRPC clients accept by default, with room for one more job.
constexpr size_t kMaxPageBytes = 2 << 20;

template <class Response>
Response WithJob(const v1::Job& job) {
  Response response;
  *response.mutable_job() = job;
  response.mutable_job()->clear_endings();
  return response;
}

void ApplyDefaults(const Core& core, v1::JobSpec& spec) {
  if (core.personal && spec.attached() && !spec.placement().no_oversubscribe())
    spec.set_oversubscribe(true);
}

void Spawn(Core& core, v1::SpawnRequest& request, const Responder<v1::SpawnResponse>& responder) {
  StoredJob job{.spec = std::move(*request.mutable_spec())};
  job.record.mutable_job()->set_user(responder.caller().name);
  job.record.set_by_owner(responder.caller().role == rpc::Role::kOwner);
  ApplyDefaults(core, job.spec);
  core.submissions.Submit(std::move(job), request.request_id(), [&core, responder](const auto& id) {
    if (!id.ok()) return responder.Fail(id.status());
    core.FindJob(responder.caller(), *id, [responder](const auto& job, const Job* /*live*/) {
      return job.ok() ? responder.Finish(WithJob<v1::SpawnResponse>(*job))
                      : responder.Fail(job.status());
    });
  });
}

void PlanJob(Core& core, v1::PlanRequest& request, const Responder<v1::PlanResponse>& responder) {
  v1::JobSpec& spec = *request.mutable_spec();
  ApplyDefaults(core, spec);
  const absl::Status valid = Validate(spec);
  const absl::StatusOr<Allocation> plan =
      valid.ok() ? core.scheduler.Plan(spec, responder.caller().name) : valid;
  if (!plan.ok()) return responder.Fail(plan.status());
  const RankMap map = MapOf(plan->layout);
  uint32_t index = 0;
  for (const wire::Peer& node : plan->layout.nodes()) {
    responder.Send(
        Draw({plan->request, node.name(), core.nodes.Find(node.name())->record.hardware(),
              plan->nodes[index], map.RanksOn(NodeId{index})}));
    ++index;
  }
  responder.stream().Close();
}

void ResumeHeldRanks(Core& core, const v1::ReleaseRequest& /*request*/,
                     const Responder<v1::ReleaseResponse>& responder, const v1::Job& job,
                     const Job* live) {
  if (live == nullptr || live->spec().hold() == v1::HOLD_UNSPECIFIED || live->record().resumed())
    return responder.Fail(absl::FailedPreconditionError(Cat("job ", job.id(), " is not held")));
  core.jobs.Apply(*live, event::ResumeHeldRanks{}, Finishing(responder));
}

void GetSpec(Core& core, const v1::GetSpecRequest& /*request*/,
             const Responder<v1::GetSpecResponse>& responder, const v1::Job& job,
             const Job* /*live*/) {
  core.job_store.FindSpec(JobId{job.id()}, [responder, job](const auto& found) {
    if (!found.ok()) return responder.Fail(found.status());
    if (found->empty()) {
      return responder.Fail(
          absl::NotFoundError(Cat("the spec of job ", job.id(), " is no longer kept")));
    }
    v1::GetSpecResponse response;
    v1::JobSpec& spec = *response.mutable_spec() = found->front();
    if (responder.caller().name != job.user()) {
      spec.clear_environment();
      spec.clear_environment_directives();
      for (v1::App& app : *spec.mutable_apps()) app.clear_environment_directives();
    }
    responder.Finish(response);
  });
}

void Get(Core& /*core*/, const v1::GetRequest& /*request*/,
         const Responder<v1::GetResponse>& responder, const v1::Job& job, const Job* live) {
  constexpr uint32_t kMaxRanksWithPids = 1 << 19;  // They must fit in a response.
  auto response = WithJob<v1::GetResponse>(job);
  *response.mutable_job()->mutable_endings() = live == nullptr ? job.endings() : EndingsOf(*live);
  if (live != nullptr && job.size() <= kMaxRanksWithPids) {
    Rank rank = 0;
    for (const int32_t pid : live->Pids())
      response.mutable_job()
          ->mutable_placement(static_cast<int>(Number(live->map().NodeOf(rank++))))
          ->add_pids(pid);
  }
  responder.Finish(response);
}

// Serves a method of the inspector's.
template <class Request, class Response>
void ServeInspecting(rpc::Router& router, Core& core, rpc::Method<Request, Response> method,
                     void (Inspector::*ask)(const v1::Job&, Reply<Response>)) {
  const auto inspect = [ask](Core& state, const Request& /*request*/,
                             const Responder<Response>& responder, const v1::Job& job,
                             const Job* /*live*/) {
    (state.inspector.*ask)(job, [responder](const absl::StatusOr<Response>& response) {
      return response.ok() ? responder.Finish(*response) : responder.Fail(response.status());
    });
  };
  ServeForJob(router, core, method, inspect);
}

void Wait(Core& core, const v1::WaitRequest& /*request*/,
          const Responder<v1::WaitResponse>& responder, const v1::Job& job, const Job* live) {
  const auto answer = [responder](const v1::Job& now) {
    if (IsFinished(now)) responder.Finish(WithJob<v1::WaitResponse>(now));
  };
  return live == nullptr ? answer(job) : responder.Keep(core.jobs.Watch(*live, answer));
}

void Watch(Core& core, const v1::WatchRequest& /*request*/,
           const Responder<v1::WatchResponse>& responder, const v1::Job& job, const Job* live) {
  auto tell = [responder, told = v1::JOB_STATE_UNSPECIFIED](const v1::Job& now) mutable {
    if (std::exchange(told, now.state()) != now.state())
      responder.Send(WithJob<v1::WatchResponse>(now));
    if (IsFinished(now)) responder.stream().Close();
  };
  tell(job);
  if (live != nullptr) responder.Keep(core.jobs.Watch(*live, tell));
}

void EndJob(Core& core, const v1::SignalRequest& request,
            const Responder<v1::SignalResponse>& responder, const Job* live) {
  const JobId id{request.job_id()};
  const int signal = request.signal();
  if (live == nullptr || !live->HasSignalRequest(request.request_id())) {
    core.jobs.EndFamily(id,
                        {.result = MakeResult(v1::JobResult::CAUSE_KILLED, ExitForSignal(signal),
                                              Cat("the job was ended by ", DescribeSignal(signal))),
                         .signal = signal,
                         .request_id = request.request_id()});
  }
  const Job* job = core.jobs.Find(id);
  if (job == nullptr) return responder.Finish({});
  if (job->finishing()) {
    return responder.Keep(core.jobs.Watch(*job, [responder](const v1::Job& now) {
      if (IsFinished(now)) responder.Finish({});
    }));
  }
  core.jobs.Apply(*job, event::Sync{}, Finishing(responder));
}

// A signal waits here while ranks start. A `run` that holds the controller stops itself when it is
// told that its SIGTSTP is on its way, so it is not told too early.
void AnswerOnceStarted(Core& core, JobId id, const Responder<v1::SignalResponse>& responder,
                       const absl::Status& stored) {
  constexpr absl::Duration kStartPatience = absl::Seconds(1);
  const Job* job = core.jobs.Find(id);
  if (!stored.ok() || job == nullptr || job->summary().state() != v1::JOB_STATE_STARTING)
    return Finishing(responder)(stored);
  responder.Keep(std::make_shared<std::pair<Subscription, Subscription>>(
      core.jobs.Watch(*job,
                      [responder](const v1::Job& now) {
                        if (now.state() != v1::JOB_STATE_STARTING) responder.Finish({});
                      }),
      core.executor.After(kStartPatience, [responder] { responder.Finish({}); })));
}

void Signal(Core& core, const v1::SignalRequest& request,
            const Responder<v1::SignalResponse>& responder, const v1::Job& job, const Job* live) {
  if (request.signal() < 1 || request.signal() >= NSIG) {
    return responder.Fail(absl::InvalidArgumentError(Cat("there is no signal ", request.signal())));
  }
  if (const absl::Status status = ValidateRequestId(request.request_id()); !status.ok())
    return responder.Fail(status);
  if (request.end_job()) return EndJob(core, request, responder, live);
  if (live == nullptr || !live->placed()) {
    return responder.Fail(absl::FailedPreconditionError(Cat("job ", job.id(), " is not running")));
  }
  std::vector<const Job*> family = core.jobs.FamilyOf(live->id());
  std::erase_if(family, [](const Job* each) { return !each->accepted() || !each->placed(); });
  const Store::Committed one_done = AfterAll(
      family.size(), std::bind_front(AnswerOnceStarted, std::ref(core), live->id(), responder));
  for (const Job* each : family)
    core.jobs.Apply(*each, event::Signal{request.signal(), {}, request.request_id()}, one_done);
}

// `jobs` has the finished ones from `first` on. Both they and the live ones are taken up to one
// more than a page, so that the lowest page of all is among them and the one after it is known.
v1::ListResponse MakePage(Core& core, const rpc::Identity& caller, JobId first, size_t page_size,
                          std::vector<v1::Job> finished) {
  std::map<uint64_t, v1::Job> jobs;
  auto live = core.jobs.all().lower_bound(first);
  for (; live != core.jobs.all().end() && jobs.size() <= page_size; ++live) {
    if (live->second->accepted())
      jobs[Number(live->first)] = core.scheduler.Describe(*live->second);
  }
  for (v1::Job& job : finished) jobs[job.id()] = std::move(job);

  v1::ListResponse page;
  size_t seen = 0;
  size_t bytes = 0;
  for (auto& [id, job] : jobs) {
    if (seen++ == page_size || bytes > kMaxPageBytes) {
      page.set_next_page_token(Cat(id));
      break;
    }
    if (!MaySee(caller, job)) continue;
    job.clear_endings();
    bytes += job.ByteSizeLong();
    *page.add_jobs() = std::move(job);
  }
  return page;
}

void List(Core& core, const v1::ListRequest& request,
          const Responder<v1::ListResponse>& responder) {
  uint64_t first = 0;
  if (!request.page_token().empty() && !absl::SimpleAtoi(request.page_token(), &first)) {
    return responder.Fail(absl::InvalidArgumentError("page_token is not one that List gave"));
  }
  const size_t page_size =
      request.page_size() == 0 ? kDefaultPageSize : std::min(request.page_size(), kMaxPageSize);
  const auto answer = [&core, responder, first,
                       page_size](absl::StatusOr<std::vector<v1::Job>> finished) {
    if (!finished.ok()) return responder.Fail(finished.status());
    responder.Finish(
        MakePage(core, responder.caller(), JobId{first}, page_size, *std::move(finished)));
  };
  if (!request.include_finished()) return answer(std::vector<v1::Job>());
  core.job_store.ListFinished(JobId{first}, page_size + 1, answer);
}

}  // namespace

void ServeJobs(rpc::Router& router, Core& core) {
  rpc::Serve(router, rpc::kSpawn, rpc::Role::kUser, std::bind_front(Spawn, std::ref(core)));
  rpc::Serve(router, rpc::kList, rpc::Role::kUser, std::bind_front(List, std::ref(core)));
  rpc::Serve(router, rpc::kPlan, rpc::Role::kUser, std::bind_front(PlanJob, std::ref(core)));
  ServeForJob(router, core, rpc::kRelease, ResumeHeldRanks);
  ServeForJob(router, core, rpc::kGetSpec, GetSpec);
  ServeForJob(router, core, rpc::kGet, Get);
  ServeInspecting(router, core, rpc::kWhy, &Inspector::Why);
  ServeInspecting(router, core, rpc::kTrace, &Inspector::Trace);
  ServeForJob(router, core, rpc::kWait, Wait);
  ServeForJob(router, core, rpc::kWatch, Watch);
  ServeForJob(router, core, rpc::kSignal, Signal);
}

}  // namespace muster::controller
