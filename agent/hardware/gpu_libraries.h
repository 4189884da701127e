// The GPUs that this process may use, as their vendors' libraries tell. A container or a batch
// system may have given it only some of those on the bus.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace muster::agent {

struct FoundGpu {
  std::string variable;
  uint32_t number = 0;  // In that variable, while none is set.
  std::string uuid;
  std::string bus_id;     // As in "0000:3b:00.0".
  bool is_slice = false;  // A MIG device, which only its UUID names.
  static auto Fields(auto& m) {
    return std::tie(m.variable, m.number, m.uuid, m.bus_id, m.is_slice);
  }
};

struct GpuSurvey {
  std::vector<FoundGpu> gpus;
  std::vector<std::string> answered;  // The variables of the vendors whose library is installed.
  static auto Fields(auto& m) { return std::tie(m.gpus, m.answered); }
};

// The libraries are loaded in a child, since they start threads and a broken driver hangs. It
// forks, so this process must have no other thread.
GpuSurvey AskGpuLibraries();

}  // namespace muster::agent
