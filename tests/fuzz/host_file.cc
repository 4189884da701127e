// A host file. The same bytes are also tried as the list of --host, and as Slurm's two variables
// on a line each.

#include <absl/strings/ascii.h>

#include "common/spec/hosts.h"
#include "common/spec/words.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/targets.h"

namespace muster::fuzz {
namespace {

// Hosts and users become arguments of ssh, so none may pass for an option.
void CheckHosts(const absl::StatusOr<spec::HostList>& list) {
  if (!list.ok()) return CheckIsRefusal(list.status());
  for (const v1::Host& host : list->hosts) {
    MUSTER_CHECK(!host.name().empty() && !host.name().starts_with('-'));
    MUSTER_CHECK(!host.user().starts_with('-'));
    MUSTER_CHECK(host.max_slots() == 0 || host.slots() <= host.max_slots());
    CheckTravels(host);
  }
}

// A few characters of Slurm's may rightly stand for a million hosts, which takes too long here.
bool NamesFewHosts(const std::string& nodes) {
  int digits_in_a_row = 0;
  for (const char sign : nodes) {
    digits_in_a_row = absl::ascii_isdigit(sign) ? digits_in_a_row + 1 : 0;
    if (digits_in_a_row > 2) return false;
  }
  return std::ranges::count(nodes, '[') <= 2;
}

}  // namespace

void HostFile(std::string_view input) {
  const spec::UserFile file{"hosts", std::string(input)};
  const absl::StatusOr<spec::HostList> list = spec::ParseHostFile(file);
  CheckHosts(list);
  if (!list.ok()) CheckNamesPlace(list.status(), file);

  CheckHosts(spec::ParseHostList(file.bytes));
  const std::vector<std::string> lines = spec::Split(file.bytes + "\n", '\n');
  if (NamesFewHosts(lines[0])) CheckHosts(spec::ParseSlurmHosts(lines[0], lines[1]));
}

}  // namespace muster::fuzz
