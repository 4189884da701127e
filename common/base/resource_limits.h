// The soft limits that ranks take over from their caller, by the names of limits.conf.
#pragma once

#include <sys/resource.h>

#include <array>
#include <string_view>

namespace muster {

struct ResourceLimit {
  std::string_view name;
  int resource;
};

// Locked memory is not among them: network cards need all that the node allows, and login nodes
// allow little.
inline constexpr std::array<ResourceLimit, 9> kResourceLimits = {{{"as", RLIMIT_AS},
                                                                  {"core", RLIMIT_CORE},
                                                                  {"cpu", RLIMIT_CPU},
                                                                  {"data", RLIMIT_DATA},
                                                                  {"fsize", RLIMIT_FSIZE},
                                                                  {"nofile", RLIMIT_NOFILE},
                                                                  {"nproc", RLIMIT_NPROC},
                                                                  {"rss", RLIMIT_RSS},
                                                                  {"stack", RLIMIT_STACK}}};

}  // namespace muster
