#include "cli/commands/job_list.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <unordered_set>

#include "common/program/report.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

// Each job is a call, and a slip of the finger should not make billions of them.
constexpr uint64_t kMaxListedJobs = 1'000'000;

// One line for all, since a range may cover thousands of ids that are not the user's jobs.
std::string NoSuchJobs(std::vector<uint64_t> ids) {
  std::ranges::sort(ids);
  std::string list;
  for (size_t first = 0, last = 0; first < ids.size(); first = ++last) {
    while (last + 1 < ids.size() && ids[last + 1] == ids[last] + 1) ++last;
    list += Cat(first == 0 ? "" : ",", ids[first], first == last ? "" : Cat("-", ids[last]));
  }
  return Cat("there are no jobs ", list);
}

}  // namespace

absl::StatusOr<std::vector<uint64_t>> ParseJobIds(const std::vector<std::string>& words) {
  std::vector<uint64_t> ids;
  std::unordered_set<uint64_t> seen;
  uint64_t room = kMaxListedJobs;
  for (const std::string& word : words) {
    for (const std::string& item : spec::Split(word, ',')) {
      const std::vector<std::string> ends = spec::Split(item, '-');
      uint64_t first = 0;
      uint64_t last = 0;
      if (ends.size() > 2 || !absl::SimpleAtoi(ends.front(), &first) ||
          !absl::SimpleAtoi(ends.back(), &last) || first > last) {
        return spec::Invalid(
            "'", word, "' is neither a job's id nor a range such as 3-7",
            word.starts_with('-') ? "; to send a signal, write kill -s SIGNAL" : "");
      }
      if (last - first >= room)
        return spec::Invalid("a command takes at most ", kMaxListedJobs, " jobs");
      room -= last - first + 1;
      for (uint64_t step = 0; step <= last - first; ++step) {
        if (seen.insert(first + step).second) ids.push_back(first + step);
      }
    }
  }
  return ids;
}

int ForEachJob(const ConnectionFlags& flags, const std::vector<uint64_t>& job_ids,
               const std::function<absl::Status(Client&, uint64_t job_id)>& act) {
  const auto client = Client::Connect(flags);
  if (!client.ok()) return ExitStatusOf(client.status());
  int exit_status = 0;
  const auto tell = [&](const absl::Status& status) {
    const int own = ExitStatusOf(status);
    if (exit_status == 0) exit_status = own;
  };
  std::vector<uint64_t> missing;
  absl::Status not_found;
  for (const uint64_t id : job_ids) {
    const absl::Status status = act(**client, id);
    if (absl::IsNotFound(status)) {
      missing.push_back(id);
      not_found = status;
      continue;
    }
    tell(status);
    if (absl::IsUnavailable(status) || absl::IsUnauthenticated(status)) break;
  }
  tell(missing.size() > 1 ? absl::NotFoundError(NoSuchJobs(missing)) : not_found);
  return exit_status;
}

}  // namespace muster::cli
