// The names of PMIx's constants. None of these returns null: callers print the result unchecked.

#include <pmix.h>

#include <array>
#include <span>

#include "client-shim/values/memory.h"
#include "client-shim/values/types.h"

namespace {

struct Named {
  int64_t value;
  const char* name;
};

#define NAMED(constant) \
  Named { constant, #constant }
// The build takes the long lists from PMIx's headers. Of two names for a value, the first counts.
constexpr std::array kStatuses = {
    NAMED(PMIX_SUCCESS),
#include "statuses.inc"
};
constexpr std::array kProcStates = {
#include "proc_states.inc"
};
constexpr std::array kJobStates = {
#include "job_states.inc"
};
constexpr std::array kScopes = {
    NAMED(PMIX_SCOPE_UNDEF), NAMED(PMIX_LOCAL),    NAMED(PMIX_REMOTE),
    NAMED(PMIX_GLOBAL),      NAMED(PMIX_INTERNAL),
};
constexpr std::array kPersistences = {
    NAMED(PMIX_PERSIST_INDEF), NAMED(PMIX_PERSIST_FIRST_READ), NAMED(PMIX_PERSIST_PROC),
    NAMED(PMIX_PERSIST_APP),   NAMED(PMIX_PERSIST_SESSION),
};
constexpr std::array kRanges = {
    NAMED(PMIX_RANGE_UNDEF),     NAMED(PMIX_RANGE_RM),         NAMED(PMIX_RANGE_LOCAL),
    NAMED(PMIX_RANGE_NAMESPACE), NAMED(PMIX_RANGE_SESSION),    NAMED(PMIX_RANGE_GLOBAL),
    NAMED(PMIX_RANGE_CUSTOM),    NAMED(PMIX_RANGE_PROC_LOCAL),
};
constexpr std::array kAllocDirectives = {
    NAMED(PMIX_ALLOC_NEW),
    NAMED(PMIX_ALLOC_EXTEND),
    NAMED(PMIX_ALLOC_RELEASE),
    NAMED(PMIX_ALLOC_REAQUIRE),
};
constexpr std::array kChannels = {
    NAMED(PMIX_FWD_NO_CHANNELS),    NAMED(PMIX_FWD_STDIN_CHANNEL),   NAMED(PMIX_FWD_STDOUT_CHANNEL),
    NAMED(PMIX_FWD_STDERR_CHANNEL), NAMED(PMIX_FWD_STDDIAG_CHANNEL), NAMED(PMIX_FWD_ALL_CHANNELS),
};
constexpr std::array kLinkStates = {
    NAMED(PMIX_LINK_STATE_UNKNOWN),
    NAMED(PMIX_LINK_DOWN),
    NAMED(PMIX_LINK_UP),
};
constexpr std::array kDeviceTypes = {
    NAMED(PMIX_DEVTYPE_UNKNOWN), NAMED(PMIX_DEVTYPE_BLOCK),       NAMED(PMIX_DEVTYPE_GPU),
    NAMED(PMIX_DEVTYPE_NETWORK), NAMED(PMIX_DEVTYPE_OPENFABRICS), NAMED(PMIX_DEVTYPE_DMA),
    NAMED(PMIX_DEVTYPE_COPROC),
};
constexpr std::array kComparisons = {
    NAMED(PMIX_EQUAL),
    NAMED(PMIX_VALUE1_GREATER),
    NAMED(PMIX_VALUE2_GREATER),
    NAMED(PMIX_VALUE_TYPE_DIFFERENT),
    NAMED(PMIX_VALUE_INCOMPATIBLE_OBJECTS),
    NAMED(PMIX_VALUE_COMPARISON_NOT_AVAIL),
};
#undef NAMED

template <class T>
const char* NameOf(std::span<const Named> table, T value) {
  for (const Named& entry : table) {
    if (entry.value == static_cast<int64_t>(value)) return entry.name;
  }
  return "UNKNOWN";
}

}  // namespace

extern "C" {

const char* PMIx_Error_string(pmix_status_t value) { return NameOf(kStatuses, value); }
const char* PMIx_Proc_state_string(pmix_proc_state_t value) { return NameOf(kProcStates, value); }
const char* PMIx_Job_state_string(pmix_job_state_t value) { return NameOf(kJobStates, value); }
const char* PMIx_Scope_string(pmix_scope_t value) { return NameOf(kScopes, value); }
const char* PMIx_Persistence_string(pmix_persistence_t value) {
  return NameOf(kPersistences, value);
}
const char* PMIx_Data_range_string(pmix_data_range_t value) { return NameOf(kRanges, value); }
const char* PMIx_Alloc_directive_string(pmix_alloc_directive_t value) {
  return NameOf(kAllocDirectives, value);
}
const char* PMIx_IOF_channel_string(pmix_iof_channel_t value) { return NameOf(kChannels, value); }
const char* PMIx_Link_state_string(pmix_link_state_t value) { return NameOf(kLinkStates, value); }
const char* PMIx_Device_type_string(pmix_device_type_t value) {
  return NameOf(kDeviceTypes, value);
}
const char* PMIx_Value_comparison_string(pmix_value_cmp_t value) {
  return NameOf(kComparisons, value);
}

const char* PMIx_Data_type_string(pmix_data_type_t type) {
  if (type == PMIX_UNDEF) return "PMIX_UNDEF";
  const muster::shim::DataType* found = muster::shim::FindType(type);
  return found == nullptr ? "UNKNOWN" : found->name;
}

// INT32_MIN if there is no such status.
pmix_status_t PMIx_Error_code(const char* name) {
  for (const Named& entry : kStatuses) {
    if (muster::shim::View(name) == entry.name) return static_cast<pmix_status_t>(entry.value);
  }
  return INT32_MIN;
}

// Open MPI 4.1 refuses a version whose first character is below '3'.
const char* PMIx_Get_version() { return "Muster " MUSTER_VERSION " (PMIx Standard 4.2)"; }

// Open MPI 5 copies the MCA parameters of the frameworks listed here to PMIX_MCA_ variables.
// NOLINTNEXTLINE(modernize-avoid-c-arrays,readability-identifier-naming): the ABI's.
const char* pmix_framework_names[] = {nullptr};

}  // extern "C"
