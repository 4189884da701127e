// What Open MPI makes of a namespace. Jobs that it cannot tell apart crash when they meet.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "common/base/ids.h"

namespace muster::controller {

// The ids that Open MPI gives to a set of jobs.
class OpenMpiIds {
 public:
  void Add(const std::string& nspace, JobId id) {
    of_4_.insert(InVersion4(nspace));
    of_5_.insert(InVersion5(id));
  }
  // The job must have been added.
  void Remove(const std::string& nspace, JobId id) {
    of_4_.erase(of_4_.find(InVersion4(nspace)));
    of_5_.erase(of_5_.find(InVersion5(id)));
  }
  bool CollidesWith(const std::string& nspace, JobId id) const {
    return of_4_.contains(InVersion4(nspace)) || of_5_.contains(InVersion5(id));
  }

 private:
  // Jenkins's one-at-a-time hash, without bit 15.
  static uint32_t InVersion4(const std::string& nspace) {
    uint32_t hash = 0;
    for (const char byte : nspace) {
      hash += byte;
      hash += hash << 10;
      hash ^= hash >> 6;
    }
    hash += hash << 3;
    hash ^= hash >> 11;
    hash += hash << 15;
    return hash & ~0x8000U;
  }
  // The number after the '@'. The part before it is the same for all our jobs.
  static uint16_t InVersion5(JobId id) { return static_cast<uint16_t>(Number(id)); }

  std::multiset<uint32_t> of_4_;
  std::multiset<uint16_t> of_5_;
};

}  // namespace muster::controller
