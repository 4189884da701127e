// The store of embedded mode, which lasts as long as its process.
#pragma once

#include <map>
#include <string>

#include "common/executor.h"
#include "controller/store/store.h"

namespace muster::controller {

class MemoryStore final : public Store {
 public:
  explicit MemoryStore(Executor& executor) : lifetime_(executor) {}

  void Commit(std::vector<Write> writes, Committed done) override {
    for (Write& write : writes) {
      if (write.value) {
        entries_[write.key] = *std::move(write.value);
      } else {
        entries_.erase(write.key);
      }
    }
    lifetime_.Post([done = std::move(done)] { done(absl::OkStatus()); });
  }

  void Scan(Range range, Scanned done) override {
    Entries found;
    for (auto entry = entries_.lower_bound(range.begin);
         entry != entries_.end() && entry->first < range.end && found.size() < range.limit;
         ++entry) {
      found.emplace_back(*entry);
    }
    lifetime_.Post([done = std::move(done), found = std::move(found)] { done(found); });
  }

 private:
  Lifetime lifetime_;
  std::map<std::string, std::string> entries_;
};

}  // namespace muster::controller
