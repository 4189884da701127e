// Brings the records of an earlier Muster to the current format.
//
// It is safe against a kill at any point, in three stages:
//   1. The store raises its own version when it is opened for writing, so that an earlier Muster
//      refuses it from then on.
//   2. Each step rewrites records a page at a time. A step may be repeated, and removes nothing
//      that an earlier step has not copied.
//   3. The cluster's record gets the new format. Until then, each start runs the steps again.
#pragma once

#include "controller/store/store.h"

namespace muster::controller {

// It must have succeeded before anything else reads the store.
void Migrate(Store& store, Store::Committed done);

}  // namespace muster::controller
