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
  if (arrival.id <= ledger_.released(&participant - participants_.data(), arrival.protocol)) {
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
    participant.version_sealed = participant.job->VersionOf(participant.rank);
    if (collecting_ && participant.version_sealed > ledger_.delivered(i)) {
      wire::RankData& data = *gathered.add_data();
      data.set_part(participant.part);
      participant.job->Export(participant.rank, ledger_.delivered(i), data);
    }
    if (!collecting_ && participant.version_sealed > ledger_.announced(i)) {
      gathered.set_withheld(true);
    }
  }
}

void LocalGather::Release(const absl::Status& status) {
  std::vector<std::shared_ptr<Waiter>> released;
  released.reserve(participants_.size());
  for (size_t i = 0; i < participants_.size(); ++i) {
    Participant& participant = participants_[i];
    ledger_.announced(i) = participant.version_sealed;
    if (collecting_) ledger_.delivered(i) = participant.version_sealed;
    if (participant.arrivals.empty()) continue;
    const Arrival& arrival = participant.arrivals.front();
    ledger_.released(i, arrival.protocol) = arrival.id;
    released.push_back(arrival.waiter);
    participant.arrivals.erase(participant.arrivals.begin());
    if (participant.arrivals.empty()) --entered_;
  }
  ++ledger_.completed();
  sealed_ = false;
  for (const std::shared_ptr<Waiter>& waiter : released) waiter->Answer(status);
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
