// What a rank can learn of its node's hardware.

#include <hwloc.h>

#include <algorithm>
#include <span>

#include "tests/programs/probe.h"

namespace probe {

// Prints the rank's nearest network card, its rank in its package, and what it shares with rank 0.
void Nearness(const Arguments& /*arguments*/) {
  pmix_topology_t topology{};
  EXPECT(PMIx_Load_topology(&topology) == PMIX_SUCCESS);
  EXPECT(hwloc_get_next_pcidev(static_cast<hwloc_topology_t>(topology.topology), nullptr) !=
         nullptr);
  pmix_cpuset_t cpus{};
  EXPECT(PMIx_Parse_cpuset_string(Get(self, PMIX_CPUSET).c_str(), &cpus) == PMIX_SUCCESS);
  const pmix_device_type_t cards = PMIX_DEVTYPE_OPENFABRICS;
  pmix_info_t wanted = Typed(PMIX_DEVICE_TYPE, &cards, PMIX_DEVTYPE);
  pmix_device_distance_t* distances = nullptr;
  size_t count = 0;
  EXPECT(PMIx_Compute_distances(&topology, &cpus, &wanted, 1, &distances, &count) == PMIX_SUCCESS);
  EXPECT(Get(self, PMIX_DEVICE_DISTANCES) == "PMIX_DATA_ARRAY");
  pmix_locality_t shared = 0;
  EXPECT(PMIx_Get_relative_locality(Get(self, PMIX_LOCALITY_STRING).c_str(),
                                    Get(Peer(0), PMIX_LOCALITY_STRING).c_str(),
                                    &shared) == PMIX_SUCCESS);
  std::printf(
      "%u %s %s %s\n", self.rank,
      std::ranges::min(std::span(distances, count), {}, &pmix_device_distance_t::mindist).osname,
      Get(self, PMIX_PACKAGE_RANK).c_str(),
      (shared & PMIX_LOCALITY_SHARE_PACKAGE) != 0 ? "package" : "node");
}

}  // namespace probe
