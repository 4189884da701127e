// Moving data into and out of a pmix_value_t.

#include <pmix.h>

#include <string>

#include "client-shim/values/directives.h"
#include "client-shim/values/memory.h"
#include "client-shim/values/packing.h"
#include "client-shim/values/types.h"

namespace muster::shim {
namespace {

bool HoldsBytes(pmix_data_type_t type) {
  return type == PMIX_BYTE_OBJECT || type == PMIX_COMPRESSED_STRING ||
         type == PMIX_COMPRESSED_BYTE_OBJECT || type == PMIX_REGEX;
}

// A value that refers to the caller's data without owning it. Strings, regular expressions and
// pointers are passed as themselves, everything else by address.
pmix_value_t Borrow(const DataType& type, const void* data) {
  pmix_value_t value{.type = type.code};
  void* address = const_cast<void*>(data);
  if (data == nullptr) {
    value.data.flag = type.code == PMIX_BOOL;
  } else if (type.code == PMIX_REGEX) {
    value.data.bo = {static_cast<char*>(address), std::strlen(static_cast<char*>(address)) + 1};
  } else if (type.kind == DataType::Kind::kBoxed || type.code == PMIX_STRING ||
             type.code == PMIX_POINTER) {
    value.data.ptr = address;
  } else {
    std::memcpy(&value.data, data, type.size);
  }
  return value;
}

template <class T>
pmix_value_cmp_t Order(const T& a, const T& b) {
  if (a == b) return PMIX_EQUAL;
  return a > b ? PMIX_VALUE1_GREATER : PMIX_VALUE2_GREATER;
}

}  // namespace

extern "C" {

pmix_status_t PMIx_Value_xfer(pmix_value_t* target, const pmix_value_t* source) {
  if (target == nullptr || source == nullptr) return PMIX_ERR_BAD_PARAM;
  return Copy(PMIX_VALUE, target, source);
}

pmix_status_t PMIx_Value_load(pmix_value_t* value, const void* data, pmix_data_type_t type) {
  if (value == nullptr) return PMIX_ERR_BAD_PARAM;
  const DataType* found = FindType(type);
  if (found == nullptr) {
    *value = {};
    return type == PMIX_UNDEF ? PMIX_SUCCESS : PMIX_ERR_UNKNOWN_DATA_TYPE;
  }
  const pmix_value_t borrowed = Borrow(*found, data);
  return PMIx_Value_xfer(value, &borrowed);
}

pmix_status_t PMIx_Data_copy(void** target, void* source, pmix_data_type_t type) {
  const DataType* found = FindType(type);
  if (found == nullptr) return PMIX_ERR_UNKNOWN_DATA_TYPE;
  if (target == nullptr || source == nullptr) return PMIX_ERR_BAD_PARAM;
  if (type == PMIX_STRING || type == PMIX_REGEX || type == PMIX_POINTER) {
    *target = type == PMIX_POINTER ? source : CopyOut(static_cast<char*>(source));
    return PMIX_SUCCESS;
  }
  *target = std::malloc(found->size);
  return *target == nullptr ? PMIX_ERR_NOMEM : Copy(type, *target, source);
}

// A plain value goes into the storage that *data points at. For any other, *data gets a copy.
pmix_status_t PMIx_Value_unload(pmix_value_t* value, void** data, size_t* size) {
  if (value == nullptr || data == nullptr || size == nullptr) return PMIX_ERR_BAD_PARAM;
  const DataType* type = FindType(value->type);
  if (type == nullptr) return PMIX_ERR_UNKNOWN_DATA_TYPE;
  *size = type->size;
  if (value->type == PMIX_POINTER) {
    *data = value->data.ptr;
  } else if (type->kind == DataType::Kind::kPlain) {
    if (*data == nullptr) return PMIX_ERR_BAD_PARAM;
    std::memcpy(*data, &value->data, type->size);
  } else if (value->type == PMIX_STRING) {
    *data = value->data.string == nullptr ? nullptr : CopyOut(value->data.string);
    *size = View(value->data.string).size();
  } else if (HoldsBytes(value->type)) {
    *size = value->data.bo.bytes == nullptr ? 0 : value->data.bo.size;
    *data = *size == 0 ? nullptr : CopyOut({value->data.bo.bytes, *size});
  } else {
    void* source = type->kind == DataType::Kind::kBoxed ? value->data.ptr : &value->data;
    return PMIx_Data_copy(data, source, value->type);
  }
  return PMIX_SUCCESS;
}

pmix_boolean_t PMIx_Value_true(const pmix_value_t* value) { return TruthOf(*value); }

// Numbers and strings have their natural order; other values have that of their packed bytes.
pmix_value_cmp_t PMIx_Value_compare(pmix_value_t* a, pmix_value_t* b) {
  if (a->type != b->type) return PMIX_VALUE_TYPE_DIFFERENT;
  if (a->type == PMIX_UINT64 || a->type == PMIX_SIZE) return Order(a->data.uint64, b->data.uint64);
  if (a->type == PMIX_FLOAT) return Order(a->data.fval, b->data.fval);
  if (a->type == PMIX_DOUBLE) return Order(a->data.dval, b->data.dval);
  if (a->type == PMIX_STRING) return Order(View(a->data.string), View(b->data.string));
  if (NumberIn(*a)) return Order(NumberIn(*a), NumberIn(*b));
  std::string packed_a;
  std::string packed_b;
  if (Pack(packed_a, PMIX_VALUE, a) != PMIX_SUCCESS ||
      Pack(packed_b, PMIX_VALUE, b) != PMIX_SUCCESS) {
    return PMIX_VALUE_COMPARISON_NOT_AVAIL;
  }
  return Order(packed_a, packed_b);
}

// The struct itself and, near enough, what it points to.
pmix_status_t PMIx_Value_get_size(const pmix_value_t* value, size_t* size) {
  std::string packed;
  const pmix_status_t status = Pack(packed, PMIX_VALUE, value);
  *size = sizeof(pmix_value_t) + packed.size();
  return status;
}

}  // extern "C"
}  // namespace muster::shim
