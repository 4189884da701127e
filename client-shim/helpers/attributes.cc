// From the name of an attribute to its key, and back.

#include <pmix.h>

#include <cstring>

namespace {

// Each name is followed by its key. An array of pointers would have to be relocated in every rank.
constexpr const char* kAttributeDictionary =
#include "attributes.inc"
    ;

// What is in no dictionary stands for itself. Open MPI crashes on a null.
const char* Translate(const char* word, bool is_key) {
  if (word == nullptr) return "";
  for (const char* name = kAttributeDictionary; *name != '\0';) {
    const char* key = name + std::strlen(name) + 1;
    if (strcasecmp(is_key ? key : name, word) == 0) return is_key ? name : key;
    name = key + std::strlen(key) + 1;
  }
  return word;
}

}  // namespace

extern "C" {

const char* PMIx_Get_attribute_string(const char* name) {
  return Translate(name, /*is_key=*/false);
}
const char* PMIx_Get_attribute_name(const char* key) { return Translate(key, /*is_key=*/true); }

}  // extern "C"
