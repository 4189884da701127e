// The nodes that take part in a fence and are not lost, in the same order on each of them. It is
// kept as ranges, so a fence over a whole job costs a node the same whatever the job's size.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "agent/exchange/signature.h"

namespace muster::agent {

class Roster {
 public:
  // The signature's jobs must outlive the roster.
  explicit Roster(const Signature& signature);

  size_t size() const { return size_; }
  // `position` must be below size().
  wire::Peer operator[](size_t position) const;
  std::optional<size_t> Find(std::string_view node) const;

  // Equal on the nodes that know of the same losses.
  uint64_t Hash() const;

 private:
  // Nodes in a row of one job.
  struct Stretch {
    const JobData* job;
    uint32_t begin;
    uint32_t end;
  };

  void Add(const JobData& job, uint32_t begin, uint32_t end);

  std::vector<Stretch> stretches_;
  size_t size_ = 0;
};

}  // namespace muster::agent
