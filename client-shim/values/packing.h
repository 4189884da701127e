// What can be done with objects of any PMIx type. `elements` is an array of `count` of them.
//
// The packed form is the members in order, as common/base/codec.h writes them. It is what ranks
// exchange, so it changes only with the version of the local protocol.
#pragma once

#include <pmix_common.h>

#include <string>
#include <string_view>

#include "common/base/codec.h"

namespace muster::shim {

pmix_status_t Pack(std::string& out, pmix_data_type_t type, const void* elements, size_t count = 1);

// The input is not trusted. What `elements` held is overwritten, not released. On failure they
// are left empty.
pmix_status_t Unpack(Decoder& in, pmix_data_type_t type, void* elements, size_t count = 1);

// A deep copy, with the same rule for the target.
pmix_status_t Copy(pmix_data_type_t type, void* target, const void* source, size_t count = 1);

// Makes objects empty, without releasing what they hold.
void Construct(pmix_data_type_t type, void* elements, size_t count = 1);

// Releases what objects hold and makes them empty.
void Destruct(pmix_data_type_t type, void* elements, size_t count = 1);

// An array of empty objects from malloc; null if `count` is zero or the type unknown.
void* Create(pmix_data_type_t type, size_t count);

// Destructs and frees an array, which may be null.
void Free(pmix_data_type_t type, void* elements, size_t count);

// A pmix_value_t from malloc.
pmix_status_t UnpackValue(std::string_view packed, pmix_value_t*& value);

}  // namespace muster::shim
