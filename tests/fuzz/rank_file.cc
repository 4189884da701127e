// A rank file. One that is accepted means the same when it is written out plainly.

#include "common/spec/hosts.h"
#include "common/text.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/targets.h"

namespace muster::fuzz {
namespace {

std::string Written(const std::vector<v1::Placement::Seat>& seats) {
  std::string text;
  for (size_t rank = 0; rank < seats.size(); ++rank)
    text += Cat("rank ", rank, "=", seats[rank].host(), " slot=", seats[rank].cpus(), "\n");
  return text;
}

}  // namespace

void RankFile(std::string_view input) {
  const spec::UserFile file{"ranks", std::string(input)};
  const auto seats = spec::ParseRankFile(file);
  if (!seats.ok()) return CheckNamesPlace(seats.status(), file);
  for (const v1::Placement::Seat& seat : *seats) CheckTravels(seat);
  const auto again = spec::ParseRankFile({"again", Written(*seats)});
  MUSTER_CHECK(again.ok() && Written(*again) == Written(*seats));
}

}  // namespace muster::fuzz
