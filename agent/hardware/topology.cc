#include "agent/hardware/topology.h"

#include <hwloc.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <map>
#include <memory>

#include "agent/hardware/gpus.h"
#include "agent/hardware/topology_cache.h"
#include "agent/keeper/probing.h"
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

// It has the topology leave out, for ranks, what their cpuset would.
std::vector<hwloc_obj_t> UsableThreads(hwloc_topology_t topology,
                                       const keeper::CpuLimits& cpu_limits) {
  const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> usable(hwloc_bitmap_alloc(),
                                                                         hwloc_bitmap_free);
  for (const uint32_t cpu : cpu_limits.cpus) hwloc_bitmap_set(usable.get(), cpu);
  if (!cpu_limits.cpus.empty()) {
    hwloc_topology_allow(topology, usable.get(), hwloc_topology_get_topology_nodeset(topology),
                         HWLOC_ALLOW_FLAG_CUSTOM);
  } else if (hwloc_get_cpubind(topology, usable.get(), HWLOC_CPUBIND_THREAD) != 0) {
    hwloc_bitmap_fill(usable.get());
  }
  std::vector<hwloc_obj_t> threads;
  for (hwloc_obj_t thread = nullptr; (thread = hwloc_get_next_obj_inside_cpuset_by_type(
                                          topology, usable.get(), HWLOC_OBJ_PU, thread));) {
    threads.push_back(thread);
  }
  return threads;
}

// Null if the thread is in none. NUMA nodes hang beside the tree, and not in it.
hwloc_obj_t Enclosing(hwloc_topology_t topology, hwloc_obj_type_t type, hwloc_obj_t thread) {
  if (type == HWLOC_OBJ_PU) return thread;
  if (type != HWLOC_OBJ_NUMANODE) return hwloc_get_ancestor_obj_by_type(topology, type, thread);
  while (thread != nullptr && thread->memory_arity == 0) thread = thread->parent;
  return thread;
}

void AddLevels(hwloc_topology_t topology, const std::vector<hwloc_obj_t>& threads,
               wire::Hardware& hardware) {
  // In the order of v1::Level.
  constexpr std::array kTypes = {HWLOC_OBJ_MACHINE, HWLOC_OBJ_PACKAGE, HWLOC_OBJ_NUMANODE,
                                 HWLOC_OBJ_L3CACHE, HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L1CACHE,
                                 HWLOC_OBJ_CORE,    HWLOC_OBJ_PU};
  hardware.add_levels();
  for (const hwloc_obj_type_t type : kTypes) {
    wire::Hardware::Objects& level = *hardware.add_levels();
    std::map<hwloc_obj_t, uint32_t> numbers;
    for (hwloc_obj_t thread : threads) {
      hwloc_obj_t object = Enclosing(topology, type, thread);
      if (object == nullptr && type == HWLOC_OBJ_CORE) object = thread;
      level.add_of_thread(numbers.try_emplace(object, numbers.size()).first->second);
    }
    if (numbers.size() == 1 && numbers.contains(nullptr) && type != HWLOC_OBJ_PACKAGE)
      level.Clear();
  }
}

wire::Hardware Summarise(hwloc_topology_t topology, Detail detail,
                         const keeper::CpuLimits& cpu_limits) {
  const std::vector<hwloc_obj_t> threads = UsableThreads(topology, cpu_limits);
  wire::Hardware hardware;
  for (hwloc_obj_t thread : threads) hardware.add_os_cpus(thread->os_index);
  AddLevels(topology, threads, hardware);
  if (detail == Detail::kGpus) AddGpus(topology, threads, hardware);
  if (hwloc_topology_is_thissystem(topology) == 0) return hardware;
  hardware.set_cpu_quota(cpu_limits.cpus.empty() ? keeper::CpuQuota() : cpu_limits.cpu_quota);
  hardware.set_lacks_devices(hardware.gpus().empty() && keeper::LacksDevices());
  return hardware;
}

absl::Status Failure() {
  return absl::InternalError(Cat("hwloc cannot find this node's topology: ", ErrorText(errno)));
}

bool IsHwlocTold() {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with("HWLOC_")) return true;
  }
  return false;
}

// Nothing if Linux does not say which threads share a core.
std::optional<Topology> Sketch() {
  const keeper::CpuLimits cpu_limits = keeper::CpuLimits::OfThisProcess();
  Topology sketch{.complete = [] { return DiscoverTopology(Detail::kWhole); }};
  wire::Hardware& hardware = sketch.hardware;
  hardware.set_cpu_quota(cpu_limits.cpu_quota);
  hardware.set_lacks_devices(keeper::LacksDevices());
  for (int level = 0; level < v1::Level_ARRAYSIZE; ++level) hardware.add_levels();
  std::map<std::string, uint32_t> cores;
  for (const uint32_t cpu : cpu_limits.cpus) {
    const std::optional<std::string> siblings =
        ReadFile(Cat("/sys/devices/system/cpu/cpu", cpu, "/topology/thread_siblings_list"));
    if (!siblings) return std::nullopt;
    hardware.mutable_levels(v1::LEVEL_NODE)->add_of_thread(0);
    hardware.mutable_levels(v1::LEVEL_PACKAGE)->add_of_thread(0);
    hardware.mutable_levels(v1::LEVEL_CORE)
        ->add_of_thread(cores.try_emplace(*siblings, cores.size()).first->second);
    hardware.mutable_levels(v1::LEVEL_HWTHREAD)->add_of_thread(hardware.os_cpus_size());
    hardware.add_os_cpus(cpu);
  }
  return sketch;
}

// With all devices: an MPI library looks its network card up in it, and some crash if that is
// missing. Without `xml` hwloc looks at the machine. Null if it fails.
TopologyHandle LoadTopology(uint64_t flags, const std::string& xml = "") {
  TopologyHandle topology = InitWithoutPlugins();
  // The x86 component moves this thread to every CPU in turn, to learn little that Linux has not.
  const bool loaded =
      topology &&
      hwloc_topology_set_flags(topology.get(), flags | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING) ==
          0 &&
      hwloc_topology_set_io_types_filter(topology.get(), HWLOC_TYPE_FILTER_KEEP_ALL) == 0 &&
      (xml.empty() || hwloc_topology_set_xmlbuffer(topology.get(), xml.c_str(),
                                                   static_cast<int>(xml.size() + 1)) == 0) &&
      hwloc_topology_load(topology.get()) == 0;
  if (!loaded) topology.reset();
  return topology;
}

std::string XmlOf(const TopologyHandle& topology) {
  char* buffer = nullptr;
  int length = 0;
  if (!topology || hwloc_topology_export_xmlbuffer(topology.get(), &buffer, &length, 0) != 0)
    return "";
  std::string xml = buffer;
  hwloc_free_xmlbuffer(topology.get(), buffer);
  return xml;
}

// What is stored is the whole machine, and each process leaves out what its cpuset does.
TopologyHandle LoadThroughCache() {
  constexpr uint64_t kAsAllowed =
      HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_THISSYSTEM_ALLOWED_RESOURCES;
  const TopologyCache cache;
  if (const std::optional<std::string> xml = cache.Read()) {
    if (TopologyHandle topology = LoadTopology(kAsAllowed, *xml)) return topology;
  }
  const std::string xml = XmlOf(LoadTopology(HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED));
  cache.Store(xml);
  return LoadTopology(kAsAllowed, xml);
}

}  // namespace

absl::StatusOr<Topology> DiscoverTopology(Detail detail, const keeper::CpuLimits& cpu_limits) {
  if (detail == Detail::kSketch && !IsHwlocTold()) {
    if (std::optional<Topology> sketch = Sketch()) return *std::move(sketch);
  }
  // Another container's CPUs may be outside this one's cpuset.
  const TopologyHandle topology = !cpu_limits.cpus.empty()
                                      ? LoadTopology(HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED)
                                  : IsHwlocTold() ? LoadTopology(0)
                                                  : LoadThroughCache();
  if (!topology) return Failure();
  Topology result{.hardware = Summarise(topology.get(), detail, cpu_limits),
                  .is_real = hwloc_topology_is_thissystem(topology.get()) != 0};
  result.xml = XmlOf(topology);
  if (result.xml.empty()) return Failure();
  return result;
}

}  // namespace muster::agent
