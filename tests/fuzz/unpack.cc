// The packed values that ranks exchange. The first byte of the input is a PMIx type, and the rest
// an object of it. LeakSanitizer checks that one which is cut short leaves nothing behind.

#include "client-shim/values/packing.h"
#include "client-shim/values/types.h"
#include "common/check.h"
#include "tests/fuzz/targets.h"

namespace muster::fuzz {
namespace {

std::string Packed(pmix_data_type_t type, const void* object) {
  std::string packed;
  MUSTER_CHECK(shim::Pack(packed, type, object) == PMIX_SUCCESS);
  return packed;
}

}  // namespace

void Unpack(std::string_view input) {
  if (input.empty()) return;
  const pmix_data_type_t type = static_cast<uint8_t>(input.front());
  void* object = shim::Create(type, 1);
  void* other = shim::Create(type, 1);
  Decoder in(input.substr(1));
  const pmix_status_t status = shim::Unpack(in, type, object);
  if (shim::FindType(type) == nullptr) {
    MUSTER_CHECK(status == PMIX_ERR_UNKNOWN_DATA_TYPE);
  } else if (status != PMIX_SUCCESS) {
    MUSTER_CHECK(status == PMIX_ERR_UNPACK_FAILURE);
    MUSTER_CHECK(std::memcmp(object, other, shim::FindType(type)->size) == 0);
  } else {
    // It may be shorter than the input, since a string ends at its first NUL.
    const std::string packed = Packed(type, object);
    MUSTER_CHECK(packed.size() + in.remaining() <= input.size() - 1);
    MUSTER_CHECK(shim::Copy(type, other, object) == PMIX_SUCCESS);
    MUSTER_CHECK(Packed(type, other) == packed);
  }
  shim::Free(type, object, 1);
  shim::Free(type, other, 1);
}

}  // namespace muster::fuzz
