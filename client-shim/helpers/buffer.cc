// A pmix_data_buffer_t. Each PMIx_Data_pack appends its type, its count and the packed elements.

#include <pmix.h>

#include <algorithm>
#include <string>

#include "client-shim/values/memory.h"
#include "client-shim/values/packing.h"

namespace muster::shim {
namespace {

std::string_view Unread(const pmix_data_buffer_t& buffer) {
  return {buffer.unpack_ptr, buffer.bytes_used - (buffer.unpack_ptr - buffer.base_ptr)};
}

pmix_status_t Append(pmix_data_buffer_t& buffer, std::string_view bytes) {
  const size_t used = buffer.bytes_used + bytes.size();
  if (used > buffer.bytes_allocated) {
    const ptrdiff_t read = buffer.unpack_ptr - buffer.base_ptr;
    const size_t room = std::max(used, buffer.bytes_allocated * 2);
    char* grown = static_cast<char*>(std::realloc(buffer.base_ptr, room));
    if (grown == nullptr) return PMIX_ERR_NOMEM;
    buffer.base_ptr = grown;
    buffer.unpack_ptr = grown + read;
    buffer.bytes_allocated = room;
  }
  bytes.copy(buffer.base_ptr + buffer.bytes_used, bytes.size());
  buffer.bytes_used = used;
  buffer.pack_ptr = buffer.base_ptr + used;
  return PMIX_SUCCESS;
}

}  // namespace

extern "C" {

void PMIx_Data_buffer_construct(pmix_data_buffer_t* buffer) { *buffer = {}; }
void PMIx_Data_buffer_destruct(pmix_data_buffer_t* buffer) { Destruct(PMIX_DATA_BUFFER, buffer); }
pmix_data_buffer_t* PMIx_Data_buffer_create() { return Allocate<pmix_data_buffer_t>(); }
void PMIx_Data_buffer_release(pmix_data_buffer_t* buffer) { Free(PMIX_DATA_BUFFER, buffer, 1); }

pmix_status_t PMIx_Data_pack(const pmix_proc_t* /*target*/, pmix_data_buffer_t* buffer,
                             void* elements, int32_t count, pmix_data_type_t type) {
  if (buffer == nullptr || count < 0 || (elements == nullptr && count > 0)) {
    return PMIX_ERR_BAD_PARAM;
  }
  std::string packed;
  Encoder(packed).Put(type);
  Encoder(packed).Put(count);
  if (const pmix_status_t status = Pack(packed, type, elements, count)) return status;
  return Append(*buffer, packed);
}

// A failure consumes nothing, so the caller may try again with another type or more room.
pmix_status_t PMIx_Data_unpack(const pmix_proc_t* /*source*/, pmix_data_buffer_t* buffer,
                               void* elements, int32_t* count, pmix_data_type_t type) {
  if (buffer == nullptr || elements == nullptr || count == nullptr) return PMIX_ERR_BAD_PARAM;
  const std::string_view unread = Unread(*buffer);
  Decoder in(unread);
  const auto packed_type = in.Take<pmix_data_type_t>();
  const auto packed_count = in.Take<int32_t>();
  if (!in.ok()) return PMIX_ERR_UNPACK_READ_PAST_END_OF_BUFFER;
  if (packed_type != type) return PMIX_ERR_TYPE_MISMATCH;
  if (packed_count < 0) return PMIX_ERR_UNPACK_FAILURE;
  if (packed_count > *count) return PMIX_ERR_UNPACK_INADEQUATE_SPACE;
  if (const pmix_status_t status = Unpack(in, type, elements, packed_count)) return status;
  *count = packed_count;
  buffer->unpack_ptr += unread.size() - in.remaining();
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Data_copy_payload(pmix_data_buffer_t* target, pmix_data_buffer_t* source) {
  if (target == nullptr || source == nullptr || target == source) return PMIX_ERR_BAD_PARAM;
  return Append(*target, Unread(*source));
}

// Takes over the payload.
pmix_status_t PMIx_Data_load(pmix_data_buffer_t* buffer, pmix_byte_object_t* payload) {
  if (buffer == nullptr || payload == nullptr) return PMIX_ERR_BAD_PARAM;
  PMIx_Data_buffer_destruct(buffer);
  if (payload->bytes == nullptr) return PMIX_SUCCESS;
  *buffer = {.base_ptr = payload->bytes,
             .pack_ptr = payload->bytes + payload->size,
             .unpack_ptr = payload->bytes,
             .bytes_allocated = payload->size,
             .bytes_used = payload->size};
  *payload = {};
  return PMIX_SUCCESS;
}

// Gives away what has not been unpacked, and leaves the buffer empty.
pmix_status_t PMIx_Data_unload(pmix_data_buffer_t* buffer, pmix_byte_object_t* payload) {
  if (buffer == nullptr || payload == nullptr) return PMIX_ERR_BAD_PARAM;
  const std::string_view unread = Unread(*buffer);
  *payload = {};
  if (!unread.empty()) {
    std::memmove(buffer->base_ptr, unread.data(), unread.size());
    *payload = {buffer->base_ptr, unread.size()};
    *buffer = {};
  }
  PMIx_Data_buffer_destruct(buffer);
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Data_embed(pmix_data_buffer_t* buffer, const pmix_byte_object_t* payload) {
  if (buffer == nullptr || payload == nullptr) return PMIX_ERR_BAD_PARAM;
  PMIx_Data_buffer_destruct(buffer);
  return Append(*buffer, {payload->bytes, payload->size});
}

// NOLINTNEXTLINE(readability-non-const-parameter): the buffer takes the bytes over.
void PMIx_Data_buffer_load(pmix_data_buffer_t* buffer, char* bytes, size_t size) {
  pmix_byte_object_t payload{bytes, size};
  PMIx_Data_load(buffer, &payload);
}

void PMIx_Data_buffer_unload(pmix_data_buffer_t* buffer, char** bytes, size_t* size) {
  pmix_byte_object_t payload{};
  PMIx_Data_unload(buffer, &payload);
  *bytes = payload.bytes;
  *size = payload.size;
}

// False tells the caller to use the bytes as they are.
bool PMIx_Data_compress(const uint8_t* /*in*/, size_t /*size*/, uint8_t** /*out*/,
                        size_t* /*out_size*/) {
  return false;
}

bool PMIx_Data_decompress(const uint8_t* /*in*/, size_t /*size*/, uint8_t** /*out*/,
                          size_t* /*out_size*/) {
  return false;
}

}  // extern "C"
}  // namespace muster::shim
