#include "agent/topology.h"

#include <hwloc.h>

#include <cerrno>
#include <cstdlib>
#include <memory>

#include "common/base/posix.h"
#include "common/text.h"

namespace muster::agent {
namespace {

using TopologyHandle = std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)>;

// hwloc's plug-ins load OpenCL, X11 and libxml2, which takes longer than a whole launch.
TopologyHandle InitWithoutPlugins() {
  constexpr const char* kVariable = "HWLOC_PLUGINS_PATH";
  const bool chosen_by_user = std::getenv(kVariable) != nullptr;
  if (!chosen_by_user) setenv(kVariable, "/dev/null", 1);
  hwloc_topology_t topology = nullptr;
  const int result = hwloc_topology_init(&topology);
  if (!chosen_by_user) unsetenv(kVariable);
  return {result == 0 ? topology : nullptr, hwloc_topology_destroy};
}

uint32_t CountUsableCores(hwloc_topology_t topology) {
  const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> usable(hwloc_bitmap_alloc(),
                                                                         hwloc_bitmap_free);
  if (hwloc_get_cpubind(topology, usable.get(), HWLOC_CPUBIND_THREAD) != 0) {
    hwloc_bitmap_fill(usable.get());
  }
  const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
  uint32_t cores = 0;
  hwloc_obj_t core = nullptr;
  while (
      (core = hwloc_get_next_obj_covering_cpuset_by_depth(topology, usable.get(), depth, core))) {
    ++cores;
  }
  return std::max(cores, 1U);
}

absl::Status Failure() {
  return absl::InternalError(Cat("hwloc cannot find this node's topology: ", ErrorText(errno)));
}

}  // namespace

absl::StatusOr<Topology> DiscoverTopology(bool with_devices) {
  const TopologyHandle topology = InitWithoutPlugins();
  if (!topology) return Failure();
  // The x86 component moves this thread to every CPU in turn, to learn little that Linux has not.
  hwloc_topology_set_flags(topology.get(), HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (with_devices) {
    hwloc_topology_set_io_types_filter(topology.get(), HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  }
  char* xml = nullptr;
  int length = 0;
  if (hwloc_topology_load(topology.get()) != 0 ||
      hwloc_topology_export_xmlbuffer(topology.get(), &xml, &length, 0) != 0) {
    return Failure();
  }
  Topology result{.xml = xml, .cores = CountUsableCores(topology.get())};
  hwloc_free_xmlbuffer(topology.get(), xml);
  return result;
}

}  // namespace muster::agent
