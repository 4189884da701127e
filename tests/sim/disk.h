// A store that takes its time. A controller may die before a commit is on it, or after that and
// before it has heard so.
#pragma once

#include <map>
#include <string>

#include "controller/store/store.h"
#include "tests/sim/world.h"

namespace muster::sim {

struct Disk {
  std::map<std::string, std::string> entries;
  int full = 0;  // While it is above zero.
  // The planted bug: a commit is acknowledged before it is written.
  bool hasty = false;
};

class DiskStore final : public controller::Store {
 public:
  DiskStore(World& world, Life& life, Disk& disk) : world_(world), life_(life), disk_(disk) {}

  void Commit(std::vector<Write> writes, Committed done) override {
    if (disk_.hasty)
      Answer(std::bind_front(std::exchange(done, [](const absl::Status&) {}), absl::OkStatus()));
    Do([this, writes = std::move(writes), done = std::move(done)] {
      if (disk_.full > 0)
        return Answer(std::bind_front(done, absl::ResourceExhaustedError("the disk is full")));
      for (const Write& write : writes) {
        disk_.entries.erase(write.key);
        if (write.value) disk_.entries[write.key] = *write.value;
      }
      Answer(std::bind_front(done, absl::OkStatus()));
    });
  }

  void Scan(Range range, Scanned done) override {
    Do([this, range = std::move(range), done = std::move(done)] {
      Entries found(disk_.entries.lower_bound(range.begin), disk_.entries.lower_bound(range.end));
      found.resize(std::min(found.size(), range.limit));
      Answer(std::bind_front(done, std::move(found)));
    });
  }

 private:
  void Do(std::function<void()> work) { Pass(work_, std::move(work)); }
  void Answer(std::function<void()> answer) { Pass(answers_, std::move(answer)); }
  void Pass(Lane& lane, std::function<void()> task) {
    lane.Pass(world_, absl::Milliseconds(50), [&life = life_, task = std::move(task)] {
      if (life.alive()) task();
    });
  }

  World& world_;
  Life& life_;
  Disk& disk_;
  Lane work_;
  Lane answers_;
};

}  // namespace muster::sim
