#include "agent/jobs/load_watch.h"

#include <algorithm>
#include <set>

#include "common/job_model.h"

namespace muster::agent {
namespace {

using v1::RankLoad;

constexpr absl::Duration kLookInterval = absl::Seconds(5);
// The kernel counts CPU time in hundredths of a second.
constexpr absl::Duration kLeastInterval = absl::Milliseconds(250);
constexpr size_t kMaxPoints = 128;

RankLoad::State StateOfLetter(char letter) {
  switch (letter) {
    case 'R': return RankLoad::STATE_RUNNING;
    case 'D': return RankLoad::STATE_BLOCKED;
    case 'T': return RankLoad::STATE_STOPPED;
    case 't': return RankLoad::STATE_TRACED;
    default: return RankLoad::STATE_SLEEPING;
  }
}

RankLoad LoadBetween(const keeper::Reading& before, const keeper::Reading& now, double seconds) {
  constexpr double kSwappingFaultsPerSecond = 10;
  // A counter falls when one of the rank's processes goes.
  const auto rate = [&](uint64_t keeper::Reading::*counter) {
    return static_cast<double>(now.*counter - std::min(before.*counter, now.*counter)) / seconds;
  };
  RankLoad load;
  load.set_rank(now.rank);
  load.set_pid(now.pid);
  load.set_state(StateOfLetter(now.state));
  load.set_last_cpu(now.last_cpu);
  load.set_cpu(rate(&keeper::Reading::cpu_microseconds) / 1e6);
  if (now.pid == before.pid)
    load.set_cpu_wait(std::min(rate(&keeper::Reading::waited_microseconds) / 1e6, 1.0));
  load.set_memory_bytes(now.memory_bytes);
  load.set_memory_growth_per_second(
      (static_cast<double>(now.memory_bytes) - static_cast<double>(before.memory_bytes)) / seconds);
  load.set_swap_bytes(now.swap_bytes);
  load.set_read_bytes_per_second(rate(&keeper::Reading::read_bytes));
  load.set_written_bytes_per_second(rate(&keeper::Reading::written_bytes));
  if (load.state() >= RankLoad::STATE_STOPPED) load.add_symptoms(RankLoad::SYMPTOM_STOPPED);
  if (now.swap_bytes > 0 && rate(&keeper::Reading::major_faults) >= kSwappingFaultsPerSecond)
    load.add_symptoms(RankLoad::SYMPTOM_SWAPPING);
  return load;
}

// The kernel counts a rank that its cgroup holds back as waiting too.
void AddWaitsForCpus(const std::set<Rank>& throttled, LoadWatch::Loads& loads) {
  constexpr double kNoticeableWait = 0.25;
  const auto waits = [&](const RankLoad& load) {
    return load.cpu_wait() >= kNoticeableWait && load.state() < RankLoad::STATE_STOPPED;
  };
  std::map<uint32_t, int> busy_on;
  for (const auto& [load, pids] : loads)
    busy_on[load.last_cpu()] += load.cpu() + load.cpu_wait() >= kNoticeableWait ? 1 : 0;
  for (auto& [load, pids] : loads) {
    if (!waits(load)) continue;
    load.add_symptoms(throttled.contains(load.rank()) ? RankLoad::SYMPTOM_THROTTLED
                      : busy_on[load.last_cpu()] > 1  ? RankLoad::SYMPTOM_SHARES_CPU
                                                      : RankLoad::SYMPTOM_WAITS_FOR_CPU);
  }
}

}  // namespace

void LoadWatch::Point::Add(const Point& later) {
  time = later.time;
  looks += later.looks;
  cpu += later.cpu;
  memory_bytes = std::max(memory_bytes, later.memory_bytes);
  largest_memory_bytes = std::max(largest_memory_bytes, later.largest_memory_bytes);
}

void LoadWatch::LookIn(absl::Duration delay) {
  next_look_ = executor_.After(delay, [this] {
    look_due_since_ = executor_.Now();
    Order();
  });
}

void LoadWatch::Order() {
  if (!std::exchange(ordered_, true)) order_readings_();
}

Subscription LoadWatch::Ask(std::function<void(const Loads&)> done) {
  asked_ = true;
  if (!second_order_) Order();
  return askers_.Add(std::move(done));
}

void LoadWatch::OnReadings(const keeper::Readings& readings) {
  ordered_ = false;
  if (const std::optional<absl::Time> due = std::exchange(look_due_since_, std::nullopt)) {
    // On an overloaded node, looks would otherwise leave the shepherd no time for anything else.
    constexpr int kPausePerLook = 10;
    LookIn(std::clamp((executor_.Now() - *due) * kPausePerLook, kLookInterval, absl::Minutes(5)));
    if (last_look_ && !readings.ranks.empty()) Record(Compare(*last_look_, readings));
    last_look_ = readings;
  }
  const absl::Duration interval =
      absl::Microseconds(latest_ ? readings.steady_microseconds - latest_->steady_microseconds : 0);
  if (latest_ && interval >= kLeastInterval) {
    if (std::exchange(asked_, false))
      std::exchange(askers_, {}).Notify(Compare(*latest_, readings));
    latest_ = readings;
    return;
  }
  if (!latest_) latest_ = readings;
  if (!asked_) return;
  second_order_ = executor_.After(kLeastInterval - interval, [this] {
    second_order_.reset();
    Order();
  });
}

LoadWatch::Loads LoadWatch::Compare(const keeper::Readings& earlier,
                                    const keeper::Readings& now) const {
  constexpr int kGrowingLooks = 2;
  constexpr uint64_t kNoticeableGrowthBytes = 32 << 20;
  const double seconds = static_cast<double>(std::max<int64_t>(
                             now.steady_microseconds - earlier.steady_microseconds, 1)) /
                         1e6;
  Loads loads;
  std::set<Rank> throttled;
  for (const keeper::Reading& reading : now.ranks) {
    const auto found =
        std::ranges::lower_bound(earlier.ranks, reading.rank, {}, &keeper::Reading::rank);
    const keeper::Reading& before =
        found != earlier.ranks.end() && found->rank == reading.rank ? *found : reading;
    if (reading.throttlings > before.throttlings) throttled.insert(reading.rank);
    loads.push_back({LoadBetween(before, reading, seconds), reading.pids});
  }
  AddWaitsForCpus(throttled, loads);
  for (auto& [load, pids] : loads) {
    const auto growth = growths_.find(load.rank());
    if (growth != growths_.end() && growth->second.looks >= kGrowingLooks &&
        load.memory_bytes() >= growth->second.from_bytes + kNoticeableGrowthBytes)
      load.add_symptoms(RankLoad::SYMPTOM_GROWING);
  }
  return loads;
}

void LoadWatch::Record(const Loads& loads) {
  Point point{executor_.Now(), 1};
  for (const auto& [load, pids] : loads) {
    point.cpu += load.cpu();
    point.memory_bytes += load.memory_bytes();
    point.largest_memory_bytes = std::max(point.largest_memory_bytes, load.memory_bytes());
    Growth& growth = growths_[load.rank()];
    if (load.memory_growth_per_second() <= 0 || growth.from_bytes == 0)
      growth = {.from_bytes = load.memory_bytes()};
    if (load.memory_growth_per_second() > 0) ++growth.looks;
  }
  if (!history_.empty() && history_.back().looks < looks_per_point_)
    return history_.back().Add(point);
  if (history_.size() == kMaxPoints) {
    for (size_t i = 0; i < kMaxPoints / 2; ++i)
      (history_[i] = history_[2 * i]).Add(history_[2 * i + 1]);
    history_.resize(kMaxPoints / 2);
    looks_per_point_ *= 2;
  }
  history_.push_back(point);
}

google::protobuf::RepeatedPtrField<v1::LoadPoint> LoadWatch::History() const {
  google::protobuf::RepeatedPtrField<v1::LoadPoint> points;
  for (const Point& point : history_) {
    v1::LoadPoint& each = *points.Add();
    *each.mutable_time() = ToProto(point.time);
    each.set_cpu(point.cpu / point.looks);
    each.set_memory_bytes(point.memory_bytes);
    each.set_largest_memory_bytes(point.largest_memory_bytes);
  }
  return points;
}

}  // namespace muster::agent
