#include "agent/exchange/local_gather.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace muster::agent {

absl::StatusOr<std::unique_ptr<LocalGather>> LocalGather::Create(const Signature& signature) {
  std::vector<Participant> participants;
  for (uint32_t index = 0; index < signature.parts().size(); ++index) {
    const Signature::Part& part = signature.parts()[index];
    part.job->here().ForEach([&](Rank rank) {
      if (part.ranks.Contains(rank)) participants.push_back({part.job.get(), index, rank});
    });
  }
  if (participants.empty())
    return absl::InvalidArgumentError("no rank of the fence is on this node");
  const absl::StatusOr<FenceLedger> ledger =
      FenceLedger::Open(participants.front().job->segment(), signature.Key(), participants.size());
  if (!ledger.ok()) return ledger.status();
  return std::make_unique<LocalGather>(std::move(participants), *ledger);
}

LocalGather::LocalGather(std::vector<Participant> participants, FenceLedger ledger)
    : participants_(std::move(participants)), ledger_(ledger) {
  for (const Participant& participant : participants_) {
    if (participant.job->StateOf(participant.rank).exited) exited_.insert(&participant);
  }
}

LocalGather::Participant* LocalGather::Find(const JobData& job, Rank rank) {
  const auto found = std::ranges::partition_point(participants_, [&](const Participant& held) {
    return std::tie(held.job->nspace(), held.rank) < std::tie(job.nspace(), rank);
  });
  const bool is_it = found != participants_.end() && found->job == &job && found->rank == rank;
  return is_it ? &*found : nullptr;
}

void LocalGather::Enter(const JobData& job, Rank rank, Arrival arrival) {
  Participant& participant = *Find(job, rank);
  if (arrival.id <= ledger_.line(&participant - participants_.data()).released(arrival.protocol)) {
    return arrival.waiter->Answer(absl::OkStatus());
  }
  arrival.waiter->OnGivenUp([this, &participant] { Withdraw(participant); });
  std::vector<Arrival>& arrivals = participant.arrivals;
  if (arrivals.empty()) ++entered_;
  // A rank that tries again after a timeout, or a lost connection, means the same fence.
  if (!arrivals.empty() && !arrivals.front().waiter->open()) {
    arrivals.front() = std::move(arrival);
  } else {
    arrivals.push_back(std::move(arrival));
  }
}

void LocalGather::Withdraw(Participant& participant) {
  std::vector<Arrival>& arrivals = participant.arrivals;
  if (arrivals.empty()) return;
  arrivals.erase(std::remove_if(arrivals.begin() + (sealed_ ? 1 : 0), arrivals.end(),
                                [](const Arrival& arrival) { return !arrival.waiter->open(); }),
                 arrivals.end());
  if (arrivals.empty()) --entered_;
}

void LocalGather::NoteExit(const JobData& job, Rank rank) {
  Participant* participant = Find(job, rank);
  if (participant != nullptr) exited_.insert(participant);
}

const LocalGather::Participant* LocalGather::Deserter() const {
  for (const Participant* participant : exited_) {
    if (participant->arrivals.empty() && !participant->job->recoverable()) return participant;
  }
  return nullptr;
}

bool LocalGather::all_entered() const {
  const size_t excused = std::ranges::count_if(exited_, [](const Participant* participant) {
    return participant->arrivals.empty() && participant->job->recoverable();
  });
  return entered_ + excused == participants_.size();
}

void LocalGather::Seal() {
  sealed_ = true;
  if (ledger_.sealed()) return;
  for (size_t i = 0; i < participants_.size(); ++i)
    ledger_.version_sealed(i) = participants_[i].job->VersionOf(participants_[i].rank);
  ledger_.Seal();
}

void LocalGather::Contribute(bool below_cutoff, wire::Gathered& gathered) {
  Collect wanted = Collect::kNo;
  for (const Participant& participant : participants_) {
    if (!participant.arrivals.empty())
      wanted = std::max(wanted, participant.arrivals.front().collect);
  }
  if (!any_entered())
    wanted = Collect::kBelowCutoff;  // The others may count on what the dead left.
  collecting_ = wanted == Collect::kAlways || (wanted == Collect::kBelowCutoff && below_cutoff);
  if (!collecting_) gathered.set_partial(true);
  if (!collecting_ && wanted != Collect::kNo) gathered.set_owed(true);

  for (size_t i = 0; i < participants_.size(); ++i) {
    Participant& participant = participants_[i];
    const FenceLedger::Line& line = ledger_.line(i);
    if (collecting_ && ledger_.version_sealed(i) > line.delivered) {
      wire::RankData& data = *gathered.add_data();
      data.set_part(participant.part);
      participant.job->Export(participant.rank, line.delivered, data);
    }
    if (!collecting_ && ledger_.version_sealed(i) > line.announced) gathered.set_withheld(true);
  }
}

std::vector<std::shared_ptr<Waiter>> LocalGather::Release(const wire::Gathered& result) {
  std::vector<std::shared_ptr<Waiter>> released;
  released.reserve(participants_.size());
  for (size_t i = 0; i < participants_.size(); ++i) {
    std::vector<Arrival>& arrivals = participants_[i].arrivals;
    FenceLedger::Line& line = ledger_.next_line(i) = ledger_.line(i);
    line.announced = ledger_.version_sealed(i);
    if (collecting_) line.delivered = line.announced;
    if (arrivals.empty()) continue;
    line.released(arrivals.front().protocol) = arrivals.front().id;
    released.push_back(arrivals.front().waiter);
    arrivals.erase(arrivals.begin());
    if (arrivals.empty()) --entered_;
  }
  ledger_.Complete({result.partial(), result.withheld(), result.owed()});
  sealed_ = false;
  return released;
}

wire::Gathered LocalGather::LastResult() {
  wire::Gathered result;
  result.set_partial(ledger_.last_result().partial);
  result.set_withheld(ledger_.last_result().withheld);
  result.set_owed(ledger_.last_result().owed);
  return result;
}

void LocalGather::FailAll(const absl::Status& status) {
  entered_ = 0;
  sealed_ = false;
  for (Participant& participant : participants_) {
    for (const Arrival& arrival : std::exchange(participant.arrivals, {})) {
      arrival.waiter->Answer(status);
    }
  }
}

}  // namespace muster::agent
