// The share of the CPUs that this process's cgroup allows it.
#pragma once

#include <cstdint>
#include <string>

namespace muster::agent {

// In whole CPUs, rounded up; 0 if there is no limit. Both versions of cgroups are read, from this
// process's own up to the top. `root` stands for "/".
uint32_t CpuQuota(const std::string& root = "");

}  // namespace muster::agent
