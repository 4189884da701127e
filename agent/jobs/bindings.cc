#include "agent/jobs/bindings.h"

#include <absl/strings/str_join.h>

#include "common/check.h"
#include "common/spec/gpu_visibility.h"
#include "common/text.h"

namespace muster::agent {
namespace {

// PMIx's form, from which Open MPI works out what two ranks share.
std::string LocalityOf(const wire::Hardware& hardware, Threads threads) {
  constexpr std::array<std::pair<v1::Level, const char*>, 7> kLabels = {{{v1::LEVEL_PACKAGE, "SK"},
                                                                         {v1::LEVEL_L3CACHE, "L3"},
                                                                         {v1::LEVEL_L2CACHE, "L2"},
                                                                         {v1::LEVEL_L1CACHE, "L1"},
                                                                         {v1::LEVEL_CORE, "CR"},
                                                                         {v1::LEVEL_HWTHREAD, "HT"},
                                                                         {v1::LEVEL_NUMA, "NM"}}};
  std::string locality;
  for (const auto& [level, label] : kLabels) {
    if (hardware.levels(level).of_thread().empty()) continue;
    locality += Cat(locality.empty() ? "" : ":", label, ListObjects(hardware, level, threads));
  }
  return locality;
}

bool IsOn(const wire::Hardware& hardware, const wire::NodeAllocation::RankBinding& bound) {
  return std::ranges::all_of(bound.threads(),
                             [&](int64_t thread) { return thread < hardware.os_cpus_size(); }) &&
         std::ranges::all_of(bound.gpus(), [&](int64_t gpu) { return gpu < hardware.gpus_size(); });
}

void ShowGpus(const v1::JobSpec& spec, const wire::Hardware& hardware,
              const wire::NodeAllocation::RankBinding& bound, keeper::RankPlan& rank) {
  using Action = keeper::EnvironmentEdit::Action;
  constexpr const char* kOrder = "CUDA_DEVICE_ORDER";
  constexpr const char* kOrderOfBus = "PCI_BUS_ID";
  const wire::Hardware::Gpu& first = hardware.gpus(static_cast<int>(bound.gpus(0)));
  std::string list = ListGpus(hardware, bound);
  if (first.variable() == kAmdVariable) {
    for (const char* again : kHipVariables) rank.environment.push_back({Action::kUnset, again});
  } else if (first.variable() == kNvidiaVariable) {
    // In another order, our numbers would be other devices.
    const bool by_uuid =
        VariablesOf(spec)(kOrder).value_or(kOrderOfBus) != kOrderOfBus && !first.uuid().empty();
    if (by_uuid) {
      list = absl::StrJoin(bound.gpus(), ",",
                           [&](std::string* out, int gpu) { *out += hardware.gpus(gpu).uuid(); });
    }
    rank.environment.push_back({by_uuid ? Action::kDefault : Action::kSet, kOrder, kOrderOfBus});
  }
  rank.environment.push_back({.name = first.variable(), .value = list});
}

}  // namespace

absl::Status BindRanks(const wire::LaunchJob& launch, const Topology& topology, JobData& job,
                       keeper::Launch& plan) {
  const v1::JobSpec& spec = launch.spec();
  const wire::NodeAllocation& allocation = launch.allocation();
  const wire::Hardware& hardware = topology.hardware;
  // Under torchrun each rank sees the GPUs of all on its node, and picks its own by LOCAL_RANK.
  wire::NodeAllocation::RankBinding all;
  for (const wire::NodeAllocation::RankBinding& bound : allocation.bindings()) {
    if (!IsOn(hardware, bound))
      return absl::FailedPreconditionError(
          "the node has lost CPUs or GPUs since the job was placed");
    all.mutable_gpus()->MergeFrom(bound.gpus());
  }
  for (size_t index = 0; index < std::min<size_t>(allocation.bindings_size(), plan.ranks.size());
       ++index) {
    const wire::NodeAllocation::RankBinding& bound = allocation.bindings(static_cast<int>(index));
    keeper::RankPlan& rank = plan.ranks[index];
    if (!bound.gpus().empty())
      ShowGpus(spec, hardware, spec.torch_environment() ? all : bound, rank);
    if (bound.threads().empty()) continue;
    for (const uint32_t thread : bound.threads()) {
      if (topology.is_real) rank.cpus.push_back(hardware.os_cpus(static_cast<int>(thread)));
    }
    MUSTER_RETURN_IF_ERROR(job.segment().Append(Scope::kLocal, rank.rank, kLocalityKey,
                                                LocalityOf(hardware, bound.threads())));
    MUSTER_RETURN_IF_ERROR(job.segment().Append(Scope::kLocal, rank.rank, kCpusetKey,
                                                "hwloc:" + ListOsCpus(hardware, bound.threads())));
  }
  return absl::OkStatus();
}

}  // namespace muster::agent
