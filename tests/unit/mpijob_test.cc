// What the operator does after waits that are too long for its tests against an API server.

#include <gmock/gmock.h>

#include "operator/mpijob/status.h"

namespace muster::mpijob {
namespace {

using ::testing::HasSubstr;

constexpr absl::Time kDeletion = absl::FromUnixSeconds(1'800'000'000);

Json RunningPod(const std::string& name) {
  return {{"metadata", {{"name", name}}}, {"status", {{"phase", "Running"}}}};
}

class MpiJobTest : public ::testing::Test {
 protected:
  static void Delete(Json& pod) {
    pod["metadata"]["deletionTimestamp"] = kube::Timestamp(kDeletion);
  }

  // Empty unless the job fails.
  std::string FailureAfter(absl::Duration wait) const {
    const Assessment assessment = Assess(Job(job_), observed_, absl::OkStatus(), kDeletion + wait);
    return Text(kube::Find(assessment.status["conditions"], "type", "Failed"), "message");
  }

  const Json job_ = Json::parse(R"({"metadata": {"name": "pi"},
      "spec": {"mpiReplicaSpecs": {"Launcher": {}, "Worker": {"replicas": 1}}}})");
  Observed observed_{.launchers = {RunningPod("pi-launcher-x")},
                     .workers = {RunningPod("pi-worker-0"), RunningPod("pi-worker-1")}};
};

TEST_F(MpiJobTest, AWorkerThatDoesNotGoAwayFailsTheJobAfterFiveMinutes) {
  Delete(observed_.workers[0]);
  EXPECT_EQ(Assess(Job(job_), observed_, absl::OkStatus(), kDeletion).again,
            kDeletion + absl::Minutes(5));
  EXPECT_EQ(FailureAfter(absl::Seconds(299)), "");
  EXPECT_THAT(FailureAfter(absl::Minutes(5)), HasSubstr("Pod pi-worker-0 has been deleted"));
}

TEST_F(MpiJobTest, SoDoesALauncher) {
  Delete(observed_.launchers[0]);
  EXPECT_EQ(FailureAfter(absl::Seconds(299)), "");
  EXPECT_THAT(FailureAfter(absl::Minutes(5)), HasSubstr("Pod pi-launcher-x has been deleted"));
}

TEST_F(MpiJobTest, AWorkerThatIsNoLongerWantedMayStay) {
  Delete(observed_.workers[1]);
  EXPECT_EQ(FailureAfter(absl::Hours(1)), "");
}

}  // namespace
}  // namespace muster::mpijob
