// The shape of every PMIx data type, described once. Packing, unpacking, copying and destroying are
// all walks over these descriptions.
#pragma once

#include <pmix_common.h>

#include <cstddef>

namespace muster::shim {

struct DataType;

// How an object of another library is turned into text and back. See hwloc_objects.h.
struct Foreign {
  char* (*to_text)(void* object);  // From malloc; null on failure.
  void* (*from_text)(const char* text);
  void (*destroy)(void* object);
};

// Is shown the members of an object in order, and may read or replace them.
class Walker {
 public:
  virtual void Plain(void* member, size_t bytes) = 0;
  virtual void Text(char* array, size_t max_length) = 0;
  virtual void String(char*& string) = 0;
  virtual void Bytes(char*& bytes, size_t& size) = 0;
  virtual void Argv(char**& strings) = 0;
  // `type` is null if it is unknown. Null elements are none; with them, a `count` above 0 is the
  // most that there may come to be.
  virtual void Array(const DataType* type, void*& elements, size_t& count) = 0;
  virtual void Object(const Foreign& kind, void*& object) = 0;
  // Returns whether the value that these flags belong to should be walked.
  virtual bool Flags(pmix_info_directives_t& flags) = 0;
  virtual void UnknownType() = 0;

 protected:
  ~Walker() = default;
};

struct DataType {
  enum class Kind {
    kPlain,   // Owns nothing, and lies inside a pmix_value_t.
    kInline,  // Owns memory, and lies inside a pmix_value_t.
    kBoxed,   // A pmix_value_t points to it.
  };

  pmix_data_type_t code;
  const char* name;
  size_t size;
  Kind kind;
  void (*walk)(Walker& walker, void* object);  // Null for a plain type.

  void Walk(Walker& walker, void* elements, size_t count) const;
};

// Null if there is no such type.
const DataType* FindType(pmix_data_type_t code);

}  // namespace muster::shim
