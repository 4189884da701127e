// PMIx cpusets and topologies wrap hwloc objects. The shim links no hwloc: a program that passes or
// expects such an object has one, and these find it there.
#pragma once

#include "client-shim/values/types.h"

namespace muster::shim {

extern const Foreign kHwlocBitmap;
extern const Foreign kHwlocTopology;

// Null if there is no hwloc 2.
void* FindHwlocFunction(const char* name);

// Returns `missing` then.
template <class Result, class... Arguments>
Result CallHwloc(const char* name, Result missing, Arguments... arguments) {
  void* function = FindHwlocFunction(name);
  return function == nullptr ? missing
                             : reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

// With all devices. Without `xml`, hwloc looks at the machine. Null if it fails.
void* LoadHwlocTopology(const char* xml, uint64_t flags);

}  // namespace muster::shim
