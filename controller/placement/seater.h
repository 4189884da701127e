// One job's ranks on one node: how many fit, and which CPUs and GPUs each gets.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include <map>
#include <optional>

#include "common/hardware.h"
#include "controller/placement/admission.h"

namespace muster::controller {

// A node, as one job may use it.
struct Offer {
  std::string name;
  const wire::Hardware* hardware = nullptr;
  uint32_t slots = 0;
  uint32_t free_slots = 0;
  // Its slots stand for its cores. A job then takes a slot for each core that it holds.
  bool slots_are_cores = false;
  bool binds_by_default = false;
  const std::map<JobId, wire::Seating>* taken = nullptr;  // By other jobs; may be null.
  uint32_t listed_slots = 0;  // By the job's host list; 0 if it is silent.
  uint32_t max_ranks = kMaxRanksPerNode;
};

class Seater {
 public:
  struct Spot {
    uint32_t object = 0;  // That it is mapped to.
    uint32_t turn = 0;    // How many of its app's ranks were mapped there before it.
    wire::Seating::Seat seat;
  };
  using Spots = std::vector<Spot>;

  // Both must outlive the seater.
  Seater(const v1::JobSpec& spec, const Offer& offer);

  const Offer& offer() const { return offer_; }
  // The ranks that fit without oversubscribing, and with.
  uint32_t Room() const;
  uint32_t Limit() const;
  // Of the level that is mapped by; 1 if there is none.
  uint32_t Objects() const;

  // For so many ranks of each app in turn. FAILED_PRECONDITION says what is missing.
  absl::StatusOr<Spots> Seat(const std::vector<uint32_t>& ranks_of_app) const;
  // For ranks whose CPUs a rank file names.
  absl::StatusOr<Spots> SeatAsWritten(const std::vector<std::string>& cpus_of_rank) const;
  uint32_t SlotsFor(const Spots& spots) const;

 private:
  using Cpu = absl::InlinedVector<uint32_t, 4>;  // Its threads.
  using Cpus = std::vector<Cpu>;
  enum class Among { kFree, kAll };
  class Dealer;

  std::optional<v1::Level> BindingLevel() const;
  bool BindingIsAsked() const;
  Cpus ListCpus(Among among) const;
  std::vector<uint32_t> ListFreeGpus() const;
  Spots Unbound(const std::vector<uint32_t>& ranks_of_app) const;
  absl::StatusOr<Cpu> ReadCpus(const std::string& text) const;
  uint32_t In(v1::Level level, uint32_t thread) const { return ObjectOf(hardware_, level, thread); }
  absl::Status Lacks(const auto&... what) const;

  const v1::JobSpec& spec_;
  const v1::Placement& placement_;
  const Offer& offer_;
  const wire::Hardware& hardware_;
  const bool oversubscribe_;
  const v1::Level cpu_level_;
  const v1::Level map_level_;
  const uint32_t cpus_each_;
};

}  // namespace muster::controller
