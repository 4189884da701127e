#include "controller/placement/cycle.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "common/spec/words.h"

namespace muster::controller {
namespace {

// The usable threads of each object of one level that has any.
struct Objects {
  Objects(const wire::Hardware& hardware, v1::Level level, const Mask& usable) {
    std::map<uint32_t, size_t> positions;
    for (const uint32_t thread : usable) {
      const auto [at, is_new] =
          positions.try_emplace(ObjectOf(hardware, level, thread), masks.size());
      if (is_new) masks.emplace_back();
      masks[of_thread[thread] = at->second].push_back(thread);
    }
  }

  std::vector<Mask> masks;
  std::map<uint32_t, size_t> of_thread;
};

Mask MaskOfRank(const v1::Placement::Cycle& cycle, const Objects& mapped, const Objects& bound,
                size_t rank) {
  const size_t run_length = std::clamp<size_t>(cycle.map_count(), 1, mapped.masks.size());
  const size_t width = std::clamp<size_t>(cycle.bind_count(), 1, bound.masks.size());
  const size_t runs = mapped.masks.size() / std::gcd(mapped.masks.size(), run_length);
  std::vector<size_t> in_run;
  for (size_t step = 0; step < run_length; ++step) {
    for (const uint32_t thread :
         mapped.masks[(rank % runs * run_length + step) % mapped.masks.size()]) {
      if (in_run.empty() || in_run.back() != bound.of_thread.at(thread))
        in_run.push_back(bound.of_thread.at(thread));
    }
  }
  std::set<uint32_t> threads;
  for (size_t step = 0; step < width; ++step) {
    const size_t object = width < in_run.size()
                              ? in_run[(rank / runs * width + step) % in_run.size()]
                              : (in_run.front() + step) % bound.masks.size();
    threads.insert(bound.masks[object].begin(), bound.masks[object].end());
  }
  return {threads.begin(), threads.end()};
}

absl::StatusOr<Mask> ListedMask(const wire::Hardware& hardware, const Mask& usable,
                                const std::string& list) {
  const RankSet wanted = spec::ReadNumbers(list).value_or(RankSet());
  Mask mask;
  std::ranges::copy_if(usable, std::back_inserter(mask),
                       [&](int thread) { return wanted.Contains(hardware.os_cpus(thread)); });
  if (mask.size() == wanted.size()) return mask;
  return absl::FailedPreconditionError(Cat("does not have all of the CPUs ", list, " for the job"));
}

}  // namespace

absl::StatusOr<std::vector<Mask>> CycleMasks(const v1::Placement& placement,
                                             const wire::Hardware& hardware, const Mask& usable,
                                             uint32_t ranks) {
  const v1::Placement::Cycle& cycle = placement.cycle();
  std::vector<Mask> masks(ranks);
  if (!cycle.os_cpus().empty()) {
    for (int rank = 0; rank < std::min<int64_t>(ranks, cycle.os_cpus_size()); ++rank) {
      absl::StatusOr<Mask> mask = ListedMask(hardware, usable, cycle.os_cpus(rank));
      if (!mask.ok()) return mask.status();
      masks[rank] = *std::move(mask);
    }
    return masks;
  }
  if (cycle.kernel_order()) {
    Mask order = usable;
    std::ranges::sort(order, {}, [&](int thread) { return hardware.os_cpus(thread); });
    for (uint32_t rank = 0; rank < ranks; ++rank) masks[rank] = {order[rank % order.size()]};
    return masks;
  }
  const v1::Level bind_to = std::max(placement.bind_to(), v1::LEVEL_NODE);
  const Objects bound(hardware, bind_to, usable);
  const Objects mapped(
      hardware, placement.map_level() == v1::LEVEL_UNSPECIFIED ? bind_to : placement.map_level(),
      usable);
  for (uint32_t rank = 0; rank < ranks; ++rank)
    masks[rank] = MaskOfRank(cycle, mapped, bound, rank);
  return masks;
}

}  // namespace muster::controller
