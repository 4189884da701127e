// Packed values that this process alone sees: its own puts, and PMIx_Store_internal.
#pragma once

#include <string>
#include <string_view>

#include "common/base/ids.h"

namespace muster::shim {

// A search tree of libc's, since std::map needs libstdc++. Not safe for threads.
class PrivateStore {
 public:
  struct Name {
    Rank rank;
    std::string_view key;
    std::string_view nspace;
  };

  PrivateStore() = default;
  PrivateStore(const PrivateStore&) = delete;
  PrivateStore& operator=(const PrivateStore&) = delete;
  ~PrivateStore();

  void Set(const Name& name, std::string value);

  // Null if there is none.
  const std::string* Find(const Name& name) const;

 private:
  void* root_ = nullptr;
};

}  // namespace muster::shim
