#include "controller/names/name_expiry.h"

#include <algorithm>

namespace muster::controller {
namespace {

bool AllExited(const LiveJob& job, RankRange ranks) {
  return std::ranges::any_of(job.exited.ranges(), [&](RankRange gone) {
    return gone.begin <= ranks.begin && ranks.end <= gone.end;
  });
}

}  // namespace

NameExpiry::NameExpiry(Lifecycle& lifecycle, NameTable& names)
    : lifecycle_(lifecycle),
      names_(names),
      subscriptions_{lifecycle.ranks_exited.Add([this](const LiveJob& job) { Expire(job.root()); }),
                     lifecycle.lingers.Add([this](const LiveJob& job) { Expire(job.root()); }),
                     lifecycle.finished.Add([this](const LiveJob& job, const v1::Job& /*outcome*/) {
                       Expire(job.root());
                     })} {}

void NameExpiry::ExpireOrphans() {
  for (const JobId root : names_.RootsWithMortalNames()) Expire(root);
}

void NameExpiry::Expire(JobId root) {
  names_.Expire(root, [&](const wire::NameRecord& name) {
    if (name.persistence() == v1::PERSISTENCE_SESSION) return lifecycle_.LineOf(root).empty();
    const LiveJob* job = lifecycle_.Find(JobId{name.entry().job_id()});
    const Rank rank = name.entry().rank();
    if (job == nullptr || job->lingering) return true;
    if (name.persistence() == v1::PERSISTENCE_APP) return AllExited(*job, job->AppOf(rank));
    return name.persistence() == v1::PERSISTENCE_RANK && job->exited.Contains(rank);
  });
}

}  // namespace muster::controller
