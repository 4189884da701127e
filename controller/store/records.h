// Protobuf messages out of the store.
#pragma once

#include <functional>
#include <vector>

#include "controller/store/store.h"

namespace muster::controller {

template <class T>
using Reply = std::function<void(absl::StatusOr<T>)>;

// Reads all records in a range. One that does not parse is DATA_LOSS.
template <class Record>
void ScanRecords(Store& store, Store::Range range, Reply<std::vector<Record>> done) {
  store.Scan(std::move(range), [done = std::move(done)](absl::StatusOr<Store::Entries> entries) {
    if (!entries.ok()) return done(entries.status());
    std::vector<Record> records;
    for (const auto& [key, value] : *entries) {
      if (records.emplace_back().ParseFromString(value)) continue;
      return done(absl::DataLossError("the stored record '" + key + "' is unreadable"));
    }
    done(std::move(records));
  });
}

}  // namespace muster::controller
