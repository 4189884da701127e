// The first half of a fence: gathering the participants that are on this node, and what they bring.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <set>
#include <vector>

#include "agent/exchange/fence_ledger.h"
#include "agent/exchange/signature.h"
#include "agent/exchange/wait_table.h"

namespace muster::agent {

// In rising order: if the ranks of a node disagree, the highest counts.
enum class Collect {
  kNo,
  kBelowCutoff,
  kAlways,  // A PMI key has no known owner to fetch it from.
};

// One rank's request to enter a fence.
struct Arrival {
  // Grows from each of a rank's requests to the next by the same protocol, and is the same if one
  // is sent again.
  uint64_t id = 0;
  Protocol protocol = Protocol::kPmix;
  Collect collect = Collect::kNo;
  std::shared_ptr<Waiter> waiter;
  std::string label;  // Fences of one set with different labels have nothing to do with each other.
};

// A rank's arrivals queue up: its n-th is for the n-th fence of the signature.
class LocalGather {
 public:
  struct Participant {
    JobData* job;
    uint32_t part;
    Rank rank;
    std::vector<Arrival> arrivals;
  };

  // The signature's jobs must outlive the result. INVALID_ARGUMENT if none of its ranks is here.
  static absl::StatusOr<std::unique_ptr<LocalGather>> Create(const Signature& signature);

  LocalGather(std::vector<Participant> participants, FenceLedger ledger);

  // The number of the fence that is being gathered.
  uint64_t number() { return ledger_.completed(); }

  void Enter(const JobData& job, Rank rank, Arrival arrival);
  void NoteExit(const JobData& job, Rank rank);

  bool any_entered() const { return entered_ > 0; }
  // But for ranks of recoverable jobs that have exited.
  bool all_entered() const;

  // A participant whose exit keeps this fence from ever completing; or null.
  const Participant* Deserter() const;

  // Once all have entered. From here on nobody can back out, because other nodes may be told.
  void Seal();
  bool sealed() const { return sealed_; }

  // Adds what this node has for the others.
  void Contribute(bool below_cutoff, wire::Gathered& gathered);

  // Completes this fence and turns to the next. Returns those to be answered.
  [[nodiscard]] std::vector<std::shared_ptr<Waiter>> Release(const wire::Gathered& result);

  // Of the last fence, without its data.
  wire::Gathered LastResult();

  // Answers every arrival, for whichever fence.
  void FailAll(const absl::Status& status);

 private:
  Participant* Find(const JobData& job, Rank rank);
  void Withdraw(Participant& participant);

  std::vector<Participant> participants_;  // By namespace and rank.
  FenceLedger ledger_;
  size_t entered_ = 0;  // Those with an arrival.
  std::set<const Participant*> exited_;
  bool sealed_ = false;
  bool collecting_ = false;
};

}  // namespace muster::agent
