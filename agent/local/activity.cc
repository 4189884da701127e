#include "agent/local/activity.h"

#include <absl/strings/str_join.h>

#include <set>

#include "common/text.h"

namespace muster::agent {
namespace {

// For all of a job's nodes together. As many again are allowed for inits and exits, which must not
// be crowded out by a program that fences all day.
constexpr size_t kMaxWaitsRecorded = 5000;
constexpr size_t kMaxShownKeyBytes = 100;

}  // namespace

Activity::Activity(Executor& executor, const JobInfo& job)
    : executor_(executor),
      start_(executor.Now()),
      max_waits_recorded_(std::max<size_t>(kMaxWaitsRecorded / job.nodes.size(), 2)) {}

Activity::Wait Activity::InFence(const JobInfo& job, std::span<const local::Members> members) {
  Wait wait{v1::Finding::KIND_IN_FENCE, "fence", "in a fence"};
  std::set<std::string> others;
  for (const local::Members& some : members) {
    if (some.nspace != job.nspace)
      others.insert(some.nspace.substr(some.nspace.rfind('@') + 1, kMaxShownKeyBytes));
    if (some.nspace == job.nspace)
      wait.awaited.Add(RankRange{some.ranks.begin, std::min(some.ranks.end, job.size())});
  }
  if (wait.awaited.size() < job.size()) wait.what += " of ranks " + wait.awaited.ToString();
  if (!others.empty()) wait.what += " with job " + absl::StrJoin(others, ", ");
  return wait;
}

Activity::Wait Activity::InGet(const JobInfo& job, const local::Get& get) {
  return {v1::Finding::KIND_IN_GET, "get",
          Cat("for the key '", get.key.substr(0, kMaxShownKeyBytes), "' of rank ", get.rank,
              get.nspace == job.nspace ? "" : " of " + get.nspace)};
}

Activity::Wait Activity::InCall(const wire::AskRequest& request) {
  if (request.has_lookup() && !request.lookup().keys().empty()) {
    return {v1::Finding::KIND_IN_LOOKUP, "lookup",
            Cat("for the name '", FromText(request.lookup().keys(0)).substr(0, kMaxShownKeyBytes),
                "'")};
  }
  if (request.has_spawn()) return {v1::Finding::KIND_IN_OTHER_CALL, "spawn", "for a spawn"};
  return {v1::Finding::KIND_IN_OTHER_CALL, "call", "for the controller"};
}

Subscription Activity::Begin(Rank rank, Wait wait) {
  open_.emplace(++begun_, Open{rank, std::move(wait), executor_.Now()});
  return lifetime_.WhenDropped([this, id = begun_] {
    const Open over = std::move(open_.extract(id).mapped());
    Record(over.rank, over.wait.name, over.since, max_waits_recorded_, history_);
  });
}

void Activity::Note(Rank rank, const std::string& name, absl::Time since) {
  Record(rank, name, since, 2 * max_waits_recorded_, history_);
}

wire::History Activity::History() const {
  wire::History history = history_;
  for (const auto& [id, open] : open_)
    Record(open.rank, open.wait.name, open.since, 2 * max_waits_recorded_, history);
  return history;
}

void Activity::Record(Rank rank, const std::string& name, absl::Time since, size_t limit,
                      wire::History& history) const {
  if (static_cast<size_t>(history.events_size()) >= limit)
    return history.set_dropped_events(history.dropped_events() + 1);
  v1::TraceEvent& event = *history.add_events();
  event.set_name(name);
  if (rank != kWholeJob) event.set_rank(rank);
  event.set_start_microseconds(absl::ToUnixMicros(since));
  event.set_duration_microseconds(absl::ToInt64Microseconds(executor_.Now() - since));
}

RankSet Activity::DescribeWaits(wire::Inspection& inspection) const {
  constexpr size_t kMaxGroups = 64;
  std::map<std::string, std::pair<const Open*, RankSet>> groups;  // The oldest wait, and all ranks.
  RankSet waiting;
  for (const auto& [id, open] : open_) {
    waiting.Add(open.rank);
    if (groups.size() < kMaxGroups) groups.try_emplace(open.wait.what, &open, RankSet());
    if (const auto group = groups.find(open.wait.what); group != groups.end())
      group->second.second.Add(open.rank);
  }
  for (const auto& [what, group] : groups) {
    wire::Inspection::Group& added = *inspection.add_groups();
    added.set_kind(group.first->wait.kind);
    *added.mutable_ranks() = ToBounds(group.second);
    added.set_what(ToText(what));
    added.set_waited_ms(absl::ToInt64Milliseconds(executor_.Now() - group.first->since));
    *added.mutable_awaited() = ToBounds(group.first->wait.awaited);
  }
  return waiting;
}

}  // namespace muster::agent
