// short_jobs COUNT AT_ONCE
//
// Runs that many jobs of one /bin/true through the API of the controller that a command would use,
// and prints their rate. It fails if any of them does.

#include <list>

#include "cli/client/client.h"
#include "common/base/posix.h"
#include "common/check.h"
#include "common/job_model.h"
#include "common/program/report.h"
#include "common/rpc/public_methods.h"

namespace muster::cli {
namespace {

class Load {
 public:
  Load(Client& client, int count) : client_(client), unsent_(count), unfinished_(count) {}

  absl::Status Run(int at_once) {
    for (int lane = 0; lane < at_once; ++lane) Spawn(lanes_.emplace_back());
    outcome_.Update(client_.Run());
    return outcome_;
  }

 private:
  void Spawn(Subscription& lane) {
    if (unsent_-- <= 0) return;
    v1::SpawnRequest request;
    request.set_request_id(Cat(run_, unsent_));
    request.mutable_spec()->add_apps()->add_argv("/bin/true");
    request.mutable_spec()->mutable_apps(0)->set_count(1);
    lane = client_.Persist(rpc::kSpawn, request, [this, &lane](const auto& spawned) {
      return spawned.ok() ? Wait(lane, spawned->job().id()) : Stop(spawned.status());
    });
  }

  void Wait(Subscription& lane, uint64_t job_id) {
    v1::WaitRequest request;
    request.set_job_id(job_id);
    lane = client_.Persist(rpc::kWait, request, [this, &lane](const auto& over) {
      if (!over.ok()) return Stop(over.status());
      if (over->job().state() != v1::JOB_STATE_SUCCEEDED)
        return Stop(absl::InternalError(over->job().result().message()));
      return --unfinished_ == 0 ? Stop(absl::OkStatus()) : Spawn(lane);
    });
  }

  void Stop(const absl::Status& status) {
    outcome_.Update(status);
    client_.loop().Stop();
  }

  Client& client_;
  const std::string run_ = RandomHex(8);
  int unsent_;
  int unfinished_;
  std::list<Subscription> lanes_;
  absl::Status outcome_;
};

absl::Status Measure(int count, int at_once) {
  const auto client = Client::Connect({});
  if (!client.ok()) return client.status();
  const absl::Time start = absl::Now();
  MUSTER_RETURN_IF_ERROR(Load(**client, count).Run(at_once));
  return Print(Cat("jobs_per_second ", count / absl::ToDoubleSeconds(absl::Now() - start), "\n"));
}

}  // namespace
}  // namespace muster::cli

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  return muster::ExitStatusOf(muster::cli::Measure(std::atoi(argv[1]), std::atoi(argv[2])));
}
