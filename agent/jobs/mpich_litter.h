// MPICH 5 removes its shared-memory files only in MPI_Finalize, and PMI gives it no way to register
// them. Their names follow from the job's, so the agent registers them on its behalf.
#pragma once

#include <absl/strings/str_format.h>

#include <string>
#include <vector>

#include "common/base/ids.h"
#include "common/base/local_protocol.h"

namespace muster::agent {

inline std::vector<local::Litter> MpichLitter(const std::string& nspace, NodeId node) {
  uint32_t world = 0x811c9dc5;  // MPICH's id of a world is the 32-bit FNV-1a of its name.
  for (const unsigned char byte : nspace) world = (world ^ byte) * 0x01000193;
  return {{.path = absl::StrFormat("/dev/shm/mpich_shm_%x_%d", world, Number(node))},
          {.path = absl::StrFormat("/dev/shm/mpich_vci_%x_%d", world, Number(node))}};
}

}  // namespace muster::agent
