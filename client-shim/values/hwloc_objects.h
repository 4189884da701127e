// PMIx cpusets and topologies wrap hwloc objects. The shim links no hwloc: a program that passes or
// expects such an object has one, and these find it there.
#pragma once

#include "client-shim/values/types.h"

namespace muster::shim {

extern const Foreign kHwlocBitmap;
extern const Foreign kHwlocTopology;

}  // namespace muster::shim
