// The topology, CPU sets, and how near ranks are to devices and to each other.

#include "client-shim/api/hardware.h"

#include <hwloc.h>
#include <pmix.h>

#include <algorithm>
#include <array>
#include <memory>

#include "client-shim/values/hwloc_objects.h"
#include "client-shim/values/memory.h"
#include "client-shim/values/packing.h"
#include "common/base/posix.h"

namespace muster::shim {
namespace {

constexpr std::string_view kHwloc = "hwloc";

// Empty if the runtime has none.
std::string TextAbout(const pmix_proc_t& proc, const char* key) {
  pmix_value_t* value = nullptr;
  if (PMIx_Get(&proc, key, nullptr, 0, &value) != PMIX_SUCCESS) return "";
  std::string text(value->type == PMIX_STRING ? View(value->data.string) : "");
  Free(PMIX_VALUE, value, 1);
  return text;
}

using OwnedTopology = std::unique_ptr<void, void (*)(void*)>;

OwnedTopology LoadOwnTopology() {
  const auto session = Session::Current();
  const std::string xml =
      session ? TextAbout(MakeProc(session->self().nspace, kWholeJob), "pmix.hwlocxml2") : "";
  return {xml.empty() ? LoadHwlocTopology(nullptr, 0)
                      : LoadHwlocTopology(xml.c_str(), HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM),
          kHwlocTopology.destroy};
}

hwloc_obj_t FirstAtDepth(void* topology, int depth) {
  return CallHwloc<hwloc_obj_t>("hwloc_get_obj_by_depth", nullptr, topology, depth, 0U);
}

std::string InfoOf(hwloc_obj_t object, std::string_view name) {
  for (const hwloc_info_s& info : std::span(object->infos, object->infos_count)) {
    if (info.name == name) return info.value;
  }
  return "";
}

struct NamedDevice {
  pmix_device_type_t type = PMIX_DEVTYPE_UNKNOWN;
  std::string uuid;  // In the forms that Open MPI parses.
};

NamedDevice NameOfDevice(hwloc_obj_t device) {
  const std::string address = InfoOf(device, "Address");
  const std::string here = std::string(GetEnv("PMIX_HOSTNAME")) + "::" + device->name;
  switch (device->attr->osdev.type) {
    case HWLOC_OBJ_OSDEV_NETWORK:
      return {PMIX_DEVTYPE_NETWORK,
              (std::ranges::count(address, ':') == 5 ? "ipv4://" : "ipv6://") + address};
    case HWLOC_OBJ_OSDEV_OPENFABRICS:
      return {PMIX_DEVTYPE_OPENFABRICS,
              "fab://" + InfoOf(device, "NodeGUID") + "::" + InfoOf(device, "SysImageGUID")};
    case HWLOC_OBJ_OSDEV_GPU: return {PMIX_DEVTYPE_GPU, "gpu://" + here};
    case HWLOC_OBJ_OSDEV_COPROC: return {PMIX_DEVTYPE_COPROC, "gpu://" + here};
    default: return {};
  }
}

// As OpenPMIx counts: the levels up to what the two share, and more if that is only the machine.
uint16_t Distance(hwloc_obj_t thread, hwloc_obj_t device) {
  const int levels = thread->depth + 1;
  while (device->cpuset == nullptr) device = device->parent;
  while (device->parent != nullptr &&
         CallHwloc("hwloc_bitmap_isincluded", 0, thread->cpuset, device->cpuset) == 0)
    device = device->parent;
  return device->depth == 0 ? thread->depth + levels : levels - device->depth;
}

std::vector<pmix_device_distance_t> DistancesFrom(void* topology, void* cpus,
                                                  const Directives& directives) {
  const pmix_value_t* types = directives.Find(PMIX_DEVICE_TYPE);
  const std::optional<std::string_view> wanted = directives.String(PMIX_DEVICE_ID);
  const int thread_depth = CallHwloc("hwloc_topology_get_depth", 0, topology) - 1;
  std::vector<pmix_device_distance_t> all;
  for (hwloc_obj_t device = FirstAtDepth(topology, HWLOC_TYPE_DEPTH_OS_DEVICE); device != nullptr;
       device = device->next_cousin) {
    const NamedDevice named = NameOfDevice(device);
    if ((named.type & (types == nullptr ? ~pmix_device_type_t{0} : types->data.devtype)) == 0 ||
        (wanted && *wanted != device->name && *wanted != named.uuid))
      continue;
    pmix_device_distance_t& distance = all.emplace_back(pmix_device_distance_t{
        CopyOut(named.uuid), CopyOut(device->name), named.type, UINT16_MAX, 0});
    for (hwloc_obj_t thread = FirstAtDepth(topology, thread_depth); thread != nullptr;
         thread = thread->next_cousin) {
      if (CallHwloc("hwloc_bitmap_intersects", 0, thread->cpuset, cpus) == 0) continue;
      distance.mindist = std::min(distance.mindist, Distance(thread, device));
      distance.maxdist = std::max(distance.maxdist, Distance(thread, device));
    }
  }
  return all;
}

// The numbers after a label in a locality such as "SK0:L20-1:CR0,2".
RankSet ObjectsIn(std::string_view locality, std::string_view label) {
  const std::string text = ":" + std::string(locality);
  RankSet objects;
  const size_t at = text.find(":" + std::string(label));
  if (at == std::string::npos) return objects;
  for (char* rest = const_cast<char*>(&text[at + label.size()]);
       rest == &text[at + label.size()] || *rest == ',';) {
    const auto first = static_cast<Rank>(std::strtoul(rest + 1, &rest, 10));
    const Rank last = *rest == '-' ? std::strtoul(rest + 1, &rest, 10) : first;
    objects.Add(RankRange{first, last + 1});
  }
  return objects;
}

bool Share(std::string_view a, std::string_view b, std::string_view label) {
  const RankSet first = ObjectsIn(a, label);
  RankSet both = ObjectsIn(b, label);
  const uint64_t apart = first.size() + both.size();
  both.Add(first);
  return both.size() < apart;
}

Finding Found(const void* data, pmix_data_type_t type) {
  Finding finding{.value = Allocate<pmix_value_t>()};
  finding.status = PMIx_Value_load(finding.value, data, type);
  return finding;
}

// Open MPI spreads the ranks of a package over the cards that are equally near.
Finding PackageRank(const JobInfo& job, Rank rank) {
  const std::string own = TextAbout(MakeProc(job.nspace, rank), PMIX_LOCALITY_STRING);
  if (own.empty()) return {};
  uint16_t before = 0;
  job.map.RanksOn(job.map.NodeOf(rank)).ForEach([&](Rank peer) {
    if (peer < rank &&
        Share(own, TextAbout(MakeProc(job.nspace, peer), PMIX_LOCALITY_STRING), "SK"))
      ++before;
  });
  return Found(&before, PMIX_UINT16);
}

Finding FromCpusOf(const pmix_proc_t& proc, std::string_view key) {
  pmix_cpuset_t cpus{};
  if (PMIx_Parse_cpuset_string(TextAbout(proc, PMIX_CPUSET).c_str(), &cpus) != PMIX_SUCCESS)
    return {};
  Finding finding;
  pmix_device_distance_t* distances = nullptr;
  size_t count = 0;
  if (key == PMIX_CPUSET_BITMAP) {
    finding = Found(&cpus, PMIX_PROC_CPUSET);
  } else if (PMIx_Compute_distances(nullptr, &cpus, nullptr, 0, &distances, &count) ==
             PMIX_SUCCESS) {
    const pmix_data_array_t array{PMIX_DEVICE_DIST, count, distances};
    finding = Found(&array, PMIX_DATA_ARRAY);
    Free(PMIX_DEVICE_DIST, distances, count);
  }
  Destruct(PMIX_PROC_CPUSET, &cpus);
  return finding;
}

}  // namespace

std::optional<Finding> DeriveHardwareKey(Session& session, const Question& question) {
  const std::string_view key = question.key;
  if (key != PMIX_PACKAGE_RANK && key != PMIX_DEVICE_DISTANCES && key != PMIX_CPUSET_BITMAP)
    return std::nullopt;
  const JobInfo& job = session.data().own_job();
  const Rank rank = question.rank == kAnyRank ? session.self().rank : question.rank;
  if (question.nspace != job.nspace || rank >= job.size()) return Finding{};
  return key == PMIX_PACKAGE_RANK ? PackageRank(job, rank)
                                  : FromCpusOf(MakeProc(job.nspace, rank), key);
}

extern "C" {

// Each caller gets a topology of its own, since MPICH destroys it.
pmix_status_t PMIx_Load_topology(pmix_topology_t* topology) {
  if (topology == nullptr) return PMIX_ERR_BAD_PARAM;
  if (topology->source != nullptr && !View(topology->source).starts_with(kHwloc))
    return PMIX_ERR_NOT_SUPPORTED;
  topology->topology = LoadOwnTopology().release();
  if (topology->topology == nullptr) return PMIX_ERR_NOT_SUPPORTED;
  if (topology->source == nullptr) topology->source = CopyOut(kHwloc);
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Parse_cpuset_string(const char* text, pmix_cpuset_t* cpus) {
  if (cpus == nullptr || !View(text).starts_with("hwloc:")) return PMIX_ERR_BAD_PARAM;
  void* bitmap = kHwlocBitmap.from_text(text + kHwloc.size() + 1);
  if (bitmap == nullptr) return PMIX_ERR_BAD_PARAM;
  *cpus = {CopyOut(kHwloc), bitmap};
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_server_generate_cpuset(const char* text, pmix_cpuset_t* cpus) {
  return PMIx_Parse_cpuset_string(text, cpus);
}

pmix_status_t PMIx_server_generate_cpuset_string(const pmix_cpuset_t* cpus, char** text) {
  const std::unique_ptr<char, void (*)(void*)> list(
      cpus == nullptr || cpus->bitmap == nullptr ? nullptr : kHwlocBitmap.to_text(cpus->bitmap),
      std::free);
  if (!list || text == nullptr) return PMIX_ERR_BAD_PARAM;
  *text = CopyOut(std::string("hwloc:") + list.get());
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Get_cpuset(pmix_cpuset_t* cpus, pmix_bind_envelope_t envelope) {
  constexpr std::string_view kLabel = "Cpus_allowed_list:\t";
  const std::string status =
      ReadFile(envelope == PMIX_CPUBIND_THREAD ? "/proc/thread-self/status" : "/proc/self/status")
          .value_or("");
  const size_t at = status.find(kLabel);
  if (at == std::string::npos) return PMIX_ERR_NOT_FOUND;
  const std::string list =
      status.substr(at + kLabel.size(), status.find('\n', at) - at - kLabel.size());
  return PMIx_Parse_cpuset_string(("hwloc:" + list).c_str(), cpus);
}

pmix_status_t PMIx_Get_relative_locality(const char* a, const char* b, pmix_locality_t* locality) {
  constexpr std::array<std::pair<std::string_view, pmix_locality_t>, 7> kLevels = {
      {{"NM", PMIX_LOCALITY_SHARE_NUMA},
       {"SK", PMIX_LOCALITY_SHARE_PACKAGE},
       {"L3", PMIX_LOCALITY_SHARE_L3CACHE},
       {"L2", PMIX_LOCALITY_SHARE_L2CACHE},
       {"L1", PMIX_LOCALITY_SHARE_L1CACHE},
       {"CR", PMIX_LOCALITY_SHARE_CORE},
       {"HT", PMIX_LOCALITY_SHARE_HWTHREAD}}};
  if (a == nullptr || b == nullptr || locality == nullptr) return PMIX_ERR_BAD_PARAM;
  *locality = PMIX_LOCALITY_SHARE_NODE;
  for (const auto& [label, bit] : kLevels) {
    if (Share(a, b, label)) *locality |= bit;
  }
  return PMIX_SUCCESS;
}

// A null topology is this node's, and a null set of CPUs this process's.
pmix_status_t PMIx_Compute_distances(pmix_topology_t* topology, pmix_cpuset_t* cpus,
                                     pmix_info_t info[], size_t ninfo,
                                     pmix_device_distance_t* distances[], size_t* count) {
  if (distances == nullptr || count == nullptr) return PMIX_ERR_BAD_PARAM;
  const bool is_given = topology != nullptr && topology->topology != nullptr;
  const OwnedTopology own =
      is_given ? OwnedTopology(nullptr, kHwlocTopology.destroy) : LoadOwnTopology();
  pmix_cpuset_t own_cpus{};
  if (!is_given && !own) return PMIX_ERR_NOT_SUPPORTED;
  if (cpus == nullptr) PMIx_Get_cpuset(cpus = &own_cpus, PMIX_CPUBIND_PROCESS);
  if (cpus->bitmap == nullptr) return PMIX_ERR_BAD_PARAM;
  const std::vector<pmix_device_distance_t> found =
      DistancesFrom(is_given ? topology->topology : own.get(), cpus->bitmap, {info, ninfo});
  Destruct(PMIX_PROC_CPUSET, &own_cpus);
  *count = found.size();
  *distances = Allocate<pmix_device_distance_t>(found.size());
  std::ranges::copy(found, *distances);
  return found.empty() ? PMIX_ERR_NOT_FOUND : PMIX_SUCCESS;
}

pmix_status_t PMIx_Compute_distances_nb(pmix_topology_t* topology, pmix_cpuset_t* cpus,
                                        pmix_info_t info[], size_t ninfo,
                                        pmix_device_dist_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  if (callback == nullptr) return PMIX_ERR_BAD_PARAM;
  auto* found = Allocate<pmix_data_array_t>();
  pmix_device_distance_t* distances = nullptr;
  const pmix_status_t status =
      PMIx_Compute_distances(topology, cpus, info, ninfo, &distances, &found->size);
  *found = {PMIX_DEVICE_DIST, found->size, distances};
  session->connection().Post([=] {
    callback(
        status, distances, found->size, data, [](void* kept) { Free(PMIX_DATA_ARRAY, kept, 1); },
        found);
  });
  return PMIX_SUCCESS;
}

}  // extern "C"
}  // namespace muster::shim
