// What Open MPI makes of a namespace. Jobs that it cannot tell apart crash when they meet.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "common/base/ids.h"

namespace muster::controller {

class OpenMpiIds {
 public:
  OpenMpiIds(const std::string& nspace, JobId id) : of_5_(static_cast<uint16_t>(Number(id))) {
    for (const char byte : nspace) {
      of_4_ += byte;
      of_4_ += of_4_ << 10;
      of_4_ ^= of_4_ >> 6;
    }
    of_4_ += of_4_ << 3;
    of_4_ ^= of_4_ >> 11;
    of_4_ += of_4_ << 15;
    of_4_ &= ~0x8000U;
  }

 private:
  friend class OpenMpiIdSet;

  uint32_t of_4_ = 0;  // Jenkins's one-at-a-time hash, without bit 15.
  uint16_t of_5_;      // The number after the '@'. The part before it is the same for all our jobs.
};

// The ids of many jobs.
class OpenMpiIdSet {
 public:
  void Add(const OpenMpiIds& ids) {
    of_4_.insert(ids.of_4_);
    of_5_.insert(ids.of_5_);
  }
  // They must have been added.
  void Remove(const OpenMpiIds& ids) {
    of_4_.erase(of_4_.find(ids.of_4_));
    of_5_.erase(of_5_.find(ids.of_5_));
  }
  bool CollidesWith(const OpenMpiIds& ids) const {
    return of_4_.contains(ids.of_4_) || of_5_.contains(ids.of_5_);
  }

 private:
  std::multiset<uint32_t> of_4_;
  std::multiset<uint16_t> of_5_;
};

}  // namespace muster::controller
