// How each of a job's ranks on this node has ended.
#pragma once

#include <map>
#include <tuple>

#include "agent/keeper/protocol.h"
#include "common/base/rank_set.h"
#include "muster/v1/job.pb.h"

namespace muster::agent {

class Endings {
 public:
  void Note(const keeper::GraceOver& event);
  // A restarted rank's last exit counts.
  void Note(const keeper::RankExited& event) { wait_statuses_[event.rank] = event.wait_status; }

  // Those that SIGKILL has ended after the grace.
  RankSet CutShort() const;
  google::protobuf::RepeatedPtrField<v1::RankEnding> Describe() const;

 private:
  std::map<Rank, int> wait_statuses_;
  RankSet overdue_;
};

}  // namespace muster::agent
