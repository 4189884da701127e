// The findings of `muster doctor` that need hosts which differ in more than namespaces can.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cli/doctor/findings.h"

namespace muster::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;

TEST(FindingsTest, ClocksVersionsAndLimitsAreCompared) {
  const HostReport well{.unix_milliseconds = 100'000,
                        .cores = 64,
                        .open_files = 4096,
                        .shared_memory_bytes = kUnlimited,
                        .mpi_version = "Open MPI v5.0.8"};
  std::vector<Visit> visits = {
      {"a", well, "", absl::FromUnixSeconds(90), absl::FromUnixSeconds(110)}};
  const size_t of_every_host = FindProblems(visits, {"/", "app"}).size();
  EXPECT_THAT(FindProblems(visits, {"/", "app"}),
              ElementsAre(Field(&Problem::what, HasSubstr("a: it has Muster "))));

  HostReport& other =
      *visits.emplace_back(Visit{"b", well, "", visits[0].begun, visits[0].ended}).report;
  other.unix_milliseconds = 30'000;
  other.open_files = 100;
  other.mpi_version = "Open MPI v4.1.4";
  const std::vector<Problem> problems = FindProblems(visits, {"/", "app"});
  EXPECT_THAT(
      std::vector(problems.begin() + 2 * static_cast<ptrdiff_t>(of_every_host), problems.end()),
      ElementsAre(Field(&Problem::what, "b: its clock is 1m behind this host's"),
                  Field(&Problem::remedy, HasSubstr("nofile to 256")),
                  Field(&Problem::what,
                        "b: app loads Open MPI v4.1.4, and on a it loads Open MPI v5.0.8")));
}

}  // namespace
}  // namespace muster::cli
