// Delays that double from one try to the next.
#pragma once

#include <absl/time/time.h>

#include <algorithm>
#include <utility>

namespace muster {

class Backoff {
 public:
  Backoff(absl::Duration first, absl::Duration longest)
      : first_(first), longest_(longest), next_(first) {}

  absl::Duration Next() { return std::exchange(next_, std::min(next_ * 2, longest_)); }
  void Reset() { next_ = first_; }

 private:
  absl::Duration first_;
  absl::Duration longest_;
  absl::Duration next_;
};

}  // namespace muster
