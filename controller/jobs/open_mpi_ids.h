// What Open MPI makes of a namespace. Jobs that it cannot tell apart crash when they meet.
#pragma once

#include <cstdint>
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

  bool CollideWith(const OpenMpiIds& other) const {
    return of_4_ == other.of_4_ || of_5_ == other.of_5_;
  }

 private:
  uint32_t of_4_ = 0;  // Jenkins's one-at-a-time hash, without bit 15.
  uint16_t of_5_;      // The number after the '@'. The part before it is the same for all our jobs.
};

}  // namespace muster::controller
