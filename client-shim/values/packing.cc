#include "client-shim/values/packing.h"

#include <span>
#include <utility>

#include "client-shim/values/memory.h"
#include "client-shim/values/types.h"

namespace muster::shim {
namespace {

// Arrays of infos that hold arrays of infos are common; this many levels are not.
constexpr int kMaxDepth = 64;

// In place of the length of a string or a list of strings that is null.
constexpr uint32_t kAbsent = UINT32_MAX;

class Packer final : public Walker {
 public:
  explicit Packer(std::string& out) : out_(out) {}
  pmix_status_t status() const { return status_; }

  void Plain(void* member, size_t bytes) override { out_.PutRaw(member, bytes); }

  void Text(char* array, size_t max_length) override { out_.Put(View(array, max_length)); }

  void String(char*& string) override {
    if (string == nullptr) return out_.Put(kAbsent);
    out_.Put(View(string));
  }

  void Bytes(char*& bytes, size_t& size) override {
    if (!Fits(size)) return;
    out_.Put(bytes == nullptr ? std::string_view() : std::string_view(bytes, size));
  }

  void Argv(char**& strings) override {
    if (strings == nullptr) return out_.Put(kAbsent);
    const uint32_t count = pmix_argv_count(strings);
    out_.Put(count);
    for (char*& string : std::span(strings, count)) String(string);
  }

  void Array(const DataType* type, void*& elements, size_t& count) override {
    if (elements == nullptr || count == 0) return out_.Put(uint32_t{0});
    if (type == nullptr) return UnknownType();
    if (!Fits(count)) return;
    out_.Put(static_cast<uint32_t>(count));
    if (++depth_ > kMaxDepth) status_ = PMIX_ERR_PACK_FAILURE;
    if (status_ == PMIX_SUCCESS) type->Walk(*this, elements, count);
    --depth_;
  }

  void Object(const Foreign& kind, void*& object) override {
    char* text = object == nullptr ? nullptr : kind.to_text(object);
    if (object != nullptr && text == nullptr) status_ = PMIX_ERR_NOT_SUPPORTED;
    String(text);
    std::free(text);
  }

  // A copy owns its value, whoever owns the original's.
  bool Flags(pmix_info_directives_t& flags) override {
    out_.Put(flags & ~pmix_info_directives_t{PMIX_INFO_PERSISTENT});
    return true;
  }

  void UnknownType() override { status_ = PMIX_ERR_UNKNOWN_DATA_TYPE; }

 private:
  bool Fits(size_t count) {
    if (count >= kAbsent) status_ = PMIX_ERR_PACK_FAILURE;
    return count < kAbsent;
  }

  Encoder out_;
  int depth_ = 0;
  pmix_status_t status_ = PMIX_SUCCESS;
};

// Fills zeroed objects, so that they can be destroyed wherever it stops.
class Unpacker final : public Walker {
 public:
  explicit Unpacker(Decoder& in) : in_(in) {}

  void Plain(void* member, size_t bytes) override {
    in_.TakeRaw(bytes).copy(static_cast<char*>(member), bytes);
  }

  void Text(char* array, size_t max_length) override {
    in_.Take<std::string_view>().copy(array, max_length);
  }

  void String(char*& string) override {
    const auto length = in_.Take<uint32_t>();
    if (length != kAbsent) string = Checked(CopyOut(in_.TakeRaw(length)));
  }

  void Bytes(char*& bytes, size_t& size) override {
    const auto view = in_.Take<std::string_view>();
    if (view.empty()) return;
    bytes = Checked(CopyOut(view));
    size = view.size();
  }

  void Argv(char**& strings) override {
    const auto count = in_.Take<uint32_t>();
    if (count == kAbsent || !CanFollow(count)) return;
    strings = Checked(Allocate<char*>(count + 1));
    for (uint32_t i = 0; i < count && in_.ok(); ++i) {
      strings[i] = Checked(CopyOut(in_.Take<std::string_view>()));
    }
  }

  void Array(const DataType* type, void*& elements, size_t& count) override {
    const auto wanted = in_.Take<uint32_t>();
    if (wanted == 0 || !CanFollow(wanted)) return;
    if (type == nullptr || depth_ >= kMaxDepth || (count > 0 && wanted > count)) return in_.Fail();
    elements = Checked(std::calloc(wanted, type->size));
    if (elements == nullptr) return;
    count = wanted;
    ++depth_;
    type->Walk(*this, elements, count);
    --depth_;
  }

  void Object(const Foreign& kind, void*& object) override {
    char* text = nullptr;
    String(text);
    if (text != nullptr && in_.ok()) object = Checked(kind.from_text(text));
    std::free(text);
  }

  bool Flags(pmix_info_directives_t& flags) override {
    flags = in_.Take<pmix_info_directives_t>() & ~pmix_info_directives_t{PMIX_INFO_PERSISTENT};
    return true;
  }

  void UnknownType() override { in_.Fail(); }

 private:
  // Every element takes at least a byte, which bounds what a count can make us allocate.
  bool CanFollow(size_t count) {
    if (count > in_.remaining()) in_.Fail();
    return in_.ok();
  }

  template <class T>
  T* Checked(T* memory) {
    if (memory == nullptr) in_.Fail();
    return memory;
  }

  Decoder& in_;
  int depth_ = 0;
};

class Destroyer final : public Walker {
 public:
  void Plain(void* /*member*/, size_t /*bytes*/) override {}
  void Text(char* /*array*/, size_t /*max_length*/) override {}
  void String(char*& string) override { std::free(string); }
  void Bytes(char*& bytes, size_t& /*size*/) override { std::free(bytes); }
  void Argv(char**& strings) override { pmix_argv_free(strings); }

  void Array(const DataType* type, void*& elements, size_t& count) override {
    if (type != nullptr && elements != nullptr) type->Walk(*this, elements, count);
    std::free(elements);
  }

  void Object(const Foreign& kind, void*& object) override {
    if (object != nullptr) kind.destroy(object);
  }

  bool Flags(pmix_info_directives_t& flags) override { return (flags & PMIX_INFO_PERSISTENT) == 0; }
  void UnknownType() override {}
};

}  // namespace

pmix_status_t Pack(std::string& out, pmix_data_type_t type, const void* elements, size_t count) {
  const DataType* found = FindType(type);
  if (found == nullptr) return PMIX_ERR_UNKNOWN_DATA_TYPE;
  Packer packer(out);
  if (count > 0) found->Walk(packer, const_cast<void*>(elements), count);
  return packer.status();
}

pmix_status_t Unpack(Decoder& in, pmix_data_type_t type, void* elements, size_t count) {
  const DataType* found = FindType(type);
  if (found == nullptr) return PMIX_ERR_UNKNOWN_DATA_TYPE;
  if (count == 0) return PMIX_SUCCESS;
  std::memset(elements, 0, count * found->size);
  Unpacker unpacker(in);
  found->Walk(unpacker, elements, count);
  if (in.ok()) return PMIX_SUCCESS;
  Destruct(type, elements, count);
  return PMIX_ERR_UNPACK_FAILURE;
}

pmix_status_t Copy(pmix_data_type_t type, void* target, const void* source, size_t count) {
  std::string packed;
  if (const pmix_status_t status = Pack(packed, type, source, count)) {
    Construct(type, target, count);
    return status;
  }
  Decoder in(packed);
  return Unpack(in, type, target, count);
}

void Construct(pmix_data_type_t type, void* elements, size_t count) {
  const DataType* found = FindType(type);
  if (found == nullptr || elements == nullptr) return;
  std::memset(elements, 0, count * found->size);
  if (type != PMIX_PROC) return;
  for (pmix_proc_t& proc : std::span(static_cast<pmix_proc_t*>(elements), count)) {
    proc.rank = PMIX_RANK_UNDEF;
  }
}

void Destruct(pmix_data_type_t type, void* elements, size_t count) {
  const DataType* found = FindType(type);
  if (found == nullptr || elements == nullptr) return;
  Destroyer destroyer;
  found->Walk(destroyer, elements, count);
  Construct(type, elements, count);
}

void* Create(pmix_data_type_t type, size_t count) {
  const DataType* found = FindType(type);
  if (found == nullptr || count == 0) return nullptr;
  void* elements = std::calloc(count, found->size);
  Construct(type, elements, count);
  return elements;
}

void Free(pmix_data_type_t type, void* elements, size_t count) {
  Destroyer().Array(FindType(type), elements, count);
}

pmix_status_t UnpackValue(std::string_view packed, pmix_value_t*& value) {
  value = Allocate<pmix_value_t>();
  if (value == nullptr) return PMIX_ERR_NOMEM;
  Decoder in(packed);
  const pmix_status_t status = Unpack(in, PMIX_VALUE, value);
  if (status != PMIX_SUCCESS) std::free(std::exchange(value, nullptr));
  return status;
}

}  // namespace muster::shim
