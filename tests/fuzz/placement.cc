// The strings of placement. The input is tried as the value of each directive, through the builder,
// which those of the command line and of a spawn both pass.

#include "common/spec/builder.h"
#include "common/spec/words.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/targets.h"

namespace muster::fuzz {
namespace {

absl::StatusOr<v1::JobSpec> Placed(std::string_view directive, const std::string& value) {
  const auto read_file = [](const std::string& path) {
    return spec::UserFile{path, spec::Lower(path) == "ranks" ? "rank 0=a slot=0" : "a:2"};
  };
  spec::Builder builder({"/home", "here", read_file});
  builder.AddApp();
  MUSTER_RETURN_IF_ERROR(builder.Apply(directive, value));
  return builder.Finish();
}

// A list of CPUs is the same set when it is printed and read again.
void CheckNumbers(const std::string& list) {
  const absl::StatusOr<RankSet> numbers = spec::ReadNumbers(list);
  if (!numbers.ok()) return CheckIsRefusal(numbers.status());
  MUSTER_CHECK(!numbers->empty() && spec::ReadNumbers(numbers->ToString()) == numbers);
}

}  // namespace

void Placement(std::string_view input) {
  const std::string text(input);
  CheckNumbers(text);
  for (const char* directive : {"map-by", "rank-by", "bind-to", "ppr", "cpu-list"}) {
    const absl::StatusOr<v1::JobSpec> job = Placed(directive, text);
    // Keywords mean the same in any case.
    const absl::StatusOr<v1::JobSpec> lower = Placed(directive, spec::Lower(text));
    MUSTER_CHECK(job.ok() == lower.ok());
    if (!job.ok()) {
      CheckIsRefusal(job.status());
      continue;
    }
    MUSTER_CHECK(job->SerializeAsString() == lower->SerializeAsString());
    const std::string& cpus = job->placement().cpu_list();
    MUSTER_CHECK(cpus.empty() || spec::ReadNumbers(cpus).ok());
    CheckTravels(*job);
  }
}

}  // namespace muster::fuzz
