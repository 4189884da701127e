// Where the controller keeps what it must not forget: an ordered map from keys to values.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace muster::controller {

// A RESOURCE_EXHAUSTED for a commit that the store would not take even if it were empty.
inline constexpr const char* kTooLargePayload = "muster/too-large";
inline absl::Status TooLarge(const std::string& message) {
  absl::Status status = absl::ResourceExhaustedError(message);
  status.SetPayload(kTooLargePayload, {});
  return status;
}
inline bool IsTooLarge(const absl::Status& status) {
  return status.GetPayload(kTooLargePayload).has_value();
}

// Calls take effect in the order they were made. Their callbacks run later, on the loop, in that
// same order, and not at all once the store is destroyed.
class Store {
 public:
  struct Write {
    std::string key;
    std::optional<std::string> value;  // Nothing deletes the key.
  };
  struct Range {
    static Range Only(const std::string& key) { return {key, key + '\0', 1}; }
    // All keys that begin with `prefix`, whose last byte must not be 0xff.
    static Range Under(const std::string& prefix) {
      Range range{prefix, prefix};
      ++range.end.back();
      return range;
    }

    std::string begin;
    std::string end;  // Not included.
    size_t limit = INT32_MAX;
    size_t enough_bytes = SIZE_MAX;  // A scan may stop once it has found this much.
  };
  using Entries = std::vector<std::pair<std::string, std::string>>;
  using Committed = std::function<void(const absl::Status&)>;
  using Scanned = std::function<void(absl::StatusOr<Entries>)>;

  // A reader may open a store that a controller is using. All its scans see one moment.
  enum class Access { kWrite, kRead };

  virtual ~Store() = default;

  // All or nothing. OK means that the writes would survive a loss of power.
  virtual void Commit(std::vector<Write> writes, Committed done) = 0;

  // What it finds was all there at one moment, at which nobody else could write.
  virtual void Scan(Range range, Scanned done) = 0;

  // Why it takes no new records, if it does not.
  virtual absl::Status Health() { return absl::OkStatus(); }

  // Of a store that has a quota of its own. What is used may be others' too, and is a little late.
  struct Space {
    int64_t quota = INT64_MAX;
    int64_t used = 0;
  };
  virtual Space space() const { return {}; }

  // It stays the same for one store, and differs for a copy of its files. Empty if it has none.
  virtual std::string place() const { return ""; }

  // Lets the next controller have the store without waiting. No call may follow.
  virtual void Resign(const std::function<void()>& done) { done(); }
};

}  // namespace muster::controller
