// The helpers that PMIx 6 has added, with the structs that the headers of this build may lack.

#include <pmix.h>

#include <array>
#include <limits>
#include <string>
#include <utility>

#include "client-shim/values/directives.h"
#include "client-shim/values/memory.h"
#include "client-shim/values/packing.h"

namespace muster::shim {

struct DeviceName {  // pmix_device_t
  void Release() const {
    std::free(uuid);
    std::free(osname);
  }
  char* uuid = nullptr;
  char* osname = nullptr;
  pmix_device_type_t type = PMIX_DEVTYPE_UNKNOWN;
};

struct NodePid {  // pmix_node_pid_t
  void Release() const { std::free(hostname); }
  char* hostname = nullptr;
  uint32_t node = UINT32_MAX;
  pid_t pid = -1;
};

struct ResourceUnit {  // pmix_resource_unit_t
  void Release() const {}
  pmix_device_type_t type = PMIX_DEVTYPE_UNKNOWN;
  size_t count = 0;
};

namespace {

template <class T>
pmix_status_t StoreNumber(long double number, void* target) {
  const bool fits = number >= std::numeric_limits<T>::lowest() &&
                    number <= std::numeric_limits<T>::max() &&
                    (std::is_floating_point_v<T> || static_cast<T>(number) == number);
  if (fits) *static_cast<T*>(target) = static_cast<T>(number);
  return fits ? PMIX_SUCCESS : PMIX_ERR_BAD_PARAM;
}

std::optional<long double> AnyNumberIn(const pmix_value_t& value) {
  if (value.type == PMIX_FLOAT) return value.data.fval;
  if (value.type == PMIX_DOUBLE) return value.data.dval;
  if (value.type == PMIX_UINT64 || value.type == PMIX_SIZE) return value.data.uint64;
  if (value.type == PMIX_STATUS) return value.data.status;
  return NumberIn(value);
}

}  // namespace

extern "C" {

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define NEWER_FAMILY(Name, T)                                                      \
  void PMIx_##Name##_construct(T* object) { *object = {}; }                        \
  void PMIx_##Name##_destruct(T* object) { std::exchange(*object, {}).Release(); } \
  T* PMIx_##Name##_create(size_t count) {                                          \
    T* array = Allocate<T>(count);                                                 \
    for (size_t i = 0; array != nullptr && i < count; ++i) array[i] = {};          \
    return array;                                                                  \
  }                                                                                \
  void PMIx_##Name##_free(T* array, size_t count) {                                \
    for (size_t i = 0; array != nullptr && i < count; ++i) array[i].Release();     \
    std::free(array);                                                              \
  }
// NOLINTEND(bugprone-macro-parentheses)

NEWER_FAMILY(Device, DeviceName)
NEWER_FAMILY(Node_pid, NodePid)
NEWER_FAMILY(Resource_unit, ResourceUnit)

char* PMIx_Resource_unit_string(const ResourceUnit* unit) {
  return CopyOut(std::string("TYPE: ") + PMIx_Device_type_string(unit->type) +
                 "  COUNT: " + std::to_string(unit->count));
}

const char* PMIx_Resource_block_directive_string(uint8_t directive) {
  constexpr std::array kNames = {"UNSPECIFIED", "DEFINE", "EXTEND", "REMOVE", "DELETE"};
  return kNames[directive < kNames.size() ? directive : 0];
}

const char* PMIx_Group_operation_string(unsigned operation) {
  constexpr std::array kNames = {"GROUP_CONSTRUCT", "GROUP_DESTRUCT", "GROUP_NONE", "GROUP_CANCEL"};
  return operation < kNames.size() ? kNames[operation] : "UNKNOWN";
}

bool PMIx_Rank_valid(pmix_rank_t rank) { return rank < PMIX_RANK_VALID; }

void PMIx_Pdata_load(pmix_pdata_t* target, const pmix_proc_t* proc, const char* key,
                     const void* data, pmix_data_type_t type) {
  *target = {.proc = *proc};
  LoadText(target->key, PMIX_MAX_KEYLEN, KeyView(key));
  PMIx_Value_load(&target->value, data, type);
}

void PMIx_Pdata_xfer(pmix_pdata_t* target, const pmix_pdata_t* source) {
  Copy(PMIX_PDATA, target, source);
}

// A number that the type cannot hold is refused.
pmix_status_t PMIx_Value_get_number(const pmix_value_t* value, void* target,
                                    pmix_data_type_t type) {
  const std::optional<long double> number = value == nullptr ? std::nullopt : AnyNumberIn(*value);
  if (!number || target == nullptr) return PMIX_ERR_BAD_PARAM;
  switch (type) {
    case PMIX_INT8: return StoreNumber<int8_t>(*number, target);
    case PMIX_INT16: return StoreNumber<int16_t>(*number, target);
    case PMIX_INT:
    case PMIX_INT32:
    case PMIX_PID:
    case PMIX_STATUS: return StoreNumber<int32_t>(*number, target);
    case PMIX_INT64: return StoreNumber<int64_t>(*number, target);
    case PMIX_UINT8: return StoreNumber<uint8_t>(*number, target);
    case PMIX_UINT16: return StoreNumber<uint16_t>(*number, target);
    case PMIX_UINT:
    case PMIX_UINT32:
    case PMIX_PROC_RANK: return StoreNumber<uint32_t>(*number, target);
    case PMIX_SIZE:
    case PMIX_UINT64: return StoreNumber<uint64_t>(*number, target);
    case PMIX_FLOAT: return StoreNumber<float>(*number, target);
    case PMIX_DOUBLE: return StoreNumber<double>(*number, target);
    default: return PMIX_ERR_BAD_PARAM;
  }
}

}  // extern "C"
}  // namespace muster::shim
