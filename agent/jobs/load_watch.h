// Follows what a job's ranks on this node use. It has the shepherd read their counters every few
// seconds, and when someone asks. Nothing leaves the node by itself.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "agent/keeper/protocol.h"
#include "common/executor.h"
#include "common/observers.h"
#include "muster/v1/load.pb.h"

namespace muster::agent {

class LoadWatch {
 public:
  struct Load {
    v1::RankLoad rank;
    std::vector<int32_t> pids;
  };
  using Loads = std::vector<Load>;

  // `order_readings` leads to one OnReadings.
  LoadWatch(Executor& executor, std::function<void()> order_readings)
      : executor_(executor), order_readings_(std::move(order_readings)) {}

  void Start() { LookIn(absl::Seconds(1)); }
  void Stop() {
    next_look_.reset();
    look_due_since_.reset();
  }
  void OnReadings(const keeper::Readings& readings);

  // `done` is called once, and not from within this call.
  [[nodiscard]] Subscription Ask(std::function<void(const Loads&)> done);

  google::protobuf::RepeatedPtrField<v1::LoadPoint> History() const;

 private:
  struct Growth {
    int looks = 0;  // In a row, at which the memory had grown.
    uint64_t from_bytes = 0;
  };
  struct Point {
    absl::Time time;
    int looks = 0;
    double cpu = 0;  // The sum over those.
    uint64_t memory_bytes = 0;
    uint64_t largest_memory_bytes = 0;

    void Add(const Point& later);
  };

  void LookIn(absl::Duration delay);
  void Order();
  Loads Compare(const keeper::Readings& earlier, const keeper::Readings& now) const;
  void Record(const Loads& loads);

  Executor& executor_;
  const std::function<void()> order_readings_;
  Subscription next_look_;
  Subscription second_order_;
  bool ordered_ = false;
  std::optional<absl::Time> look_due_since_;
  bool asked_ = false;
  Observers<const Loads&> askers_;
  std::optional<keeper::Readings> latest_;
  std::optional<keeper::Readings> last_look_;
  std::map<Rank, Growth> growths_;
  std::vector<Point> history_;
  int looks_per_point_ = 1;
};

}  // namespace muster::agent
