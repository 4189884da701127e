// What the macros of PMIx up to 4.1 call. Later headers define these names as macros, so this file
// includes none.

#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming): the names are PMIx's.
extern "C" {

int PMIx_Value_load(void* value, const void* data, uint16_t type);
int PMIx_Value_unload(void* value, void** data, size_t* size);
int PMIx_Value_xfer(void* target, const void* source);

void pmix_value_load(void* value, const void* data, uint16_t type) {
  PMIx_Value_load(value, data, type);
}
int pmix_value_unload(void* value, void** data, size_t* size) {
  return PMIx_Value_unload(value, data, size);
}
int pmix_value_xfer(void* target, const void* source) { return PMIx_Value_xfer(target, source); }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
