// The variables by which a user or a batch system chooses among a node's GPUs.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>

#include "common/job_model.h"
#include "muster/internal/v1/hardware.pb.h"

namespace muster {

inline constexpr const char* kNvidiaVariable = "CUDA_VISIBLE_DEVICES";
inline constexpr const char* kAmdVariable = "ROCR_VISIBLE_DEVICES";
inline constexpr const char* kIntelVariable = "ZE_AFFINITY_MASK";
// These choose again among what kAmdVariable has left. The first that is set counts.
inline constexpr std::array<const char*, 3> kHipVariables = {"HIP_VISIBLE_DEVICES", kNvidiaVariable,
                                                             "GPU_DEVICE_ORDINAL"};
inline constexpr std::array<const char*, 5> kGpuVariables = {
    kAmdVariable, kIntelVariable, kHipVariables[0], kHipVariables[1], kHipVariables[2]};

// Nothing for a variable that is not set.
using FindVariable = std::function<std::optional<std::string>(const char* name)>;

// The variables of a job's ranks, as far as its caller has set them.
FindVariable VariablesOf(const v1::JobSpec& spec);

// The entry of those variables that names the GPU, which is empty if they do not choose at all.
// Nothing if they hide it.
std::optional<std::string> EntryFor(const wire::Hardware::Gpu& gpu, const FindVariable& find);

}  // namespace muster
