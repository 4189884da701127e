// Fences, connects and direct modex for OpenPMIx, whose data is bytes that only it can read.
//
// They travel as values like any other. Each rank's own bytes are posted under one key, for direct
// modex. What a node brings to a fence is posted by its lowest rank in that fence, under a key that
// counts the fences of that set.
#pragma once

#include <chrono>
#include <condition_variable>
#include <set>

#include "agent/gateway/job_registry.h"
#include "agent/gateway/ranks.h"

namespace muster::gateway {

// Safe for threads.
class Collectives {
 public:
  using DoneWithBytes = std::function<void(pmix_status_t, std::string)>;

  Collectives(const keeper::GatewayBrief& brief, JobRegistry& jobs, Ranks& ranks)
      : brief_(brief), jobs_(jobs), ranks_(ranks) {}

  // Posts the rank's bytes once it has committed any.
  void WatchForCommit(Rank rank);

  // All members on this node have entered.
  void Fence(std::span<const pmix_proc_t> procs, std::optional<std::string> contribution,
             DoneWithBytes done);
  void Join(std::span<const pmix_proc_t> procs, shim::Data::Also how, const Done& done);

  // The same on all nodes that take part in an operation on this group, and different each time.
  uint64_t NextContextId(std::string_view group, std::span<const pmix_proc_t> procs);

  // What the rank that fetches is looking for, if it says so, and until when.
  struct Wanted {
    std::string key;
    std::chrono::steady_clock::time_point deadline;
  };
  // `request` tells a request from one that OpenPMIx repeats.
  void Fetch(const pmix_proc_t& proc, const Wanted& wanted, const void* request,
             DoneWithBytes done);

  // OpenPMIx tells only of a rank's first commit. So this looks for later ones, ever less often,
  // and repeats the fetches that wait for one. It needs a thread of its own.
  [[noreturn]] void FollowCommits();

 private:
  using Members = std::map<std::string, RankSet>;
  using Owner = std::pair<std::string, Rank>;

  void Resolve(std::span<const pmix_proc_t> procs,
               std::function<void(pmix_status_t, const Members&)> done);
  std::vector<Rank> OwnRanksIn(const Members& members) const;
  void Refresh(Rank rank, Done done);
  void Post(Rank rank, const std::string& key, std::string_view bytes, const Done& done);
  void Enter(const Members& members, bool collect, shim::Data::Also how, const Done& done);
  void Gather(const Members& members, const std::string& key, DoneWithBytes done);
  void Read(const Owner& owner, const std::string& key, DoneWithBytes done, bool afresh = false);
  void ReadUntil(const Owner& owner, const Wanted& wanted, const DoneWithBytes& done, bool afresh);

  const keeper::GatewayBrief& brief_;
  JobRegistry& jobs_;
  Ranks& ranks_;
  std::mutex mutex_;
  std::map<Rank, std::string> posted_;
  std::map<std::string, uint64_t> fences_;
  std::map<uint64_t, uint64_t> group_operations_;
  std::set<const void*> fetches_;
  std::vector<std::function<void()>> retries_;
  std::condition_variable has_retries_;
};

}  // namespace muster::gateway
