// A pmix_info_t, its flags, and lists from which arrays of them are built.

#include <pmix.h>

#include <algorithm>
#include <deque>

#include "client-shim/values/directives.h"
#include "client-shim/values/memory.h"
#include "client-shim/values/packing.h"

namespace muster::shim {
namespace {

// PMIX_INFO_QUALIFIER, which only newer headers define.
constexpr pmix_info_directives_t kQualifier = 0x8;

using InfoList = std::deque<pmix_info_t>;

InfoList& AsList(void* list) { return *static_cast<InfoList*>(list); }

// Returns whether `key` may be added now.
bool MakeWayFor(void* list, const char* key, bool overwrite) {
  InfoList& infos = AsList(list);
  const auto held = std::find_if(infos.begin(), infos.end(), [&](const pmix_info_t& info) {
    return KeyView(info.key) == KeyView(key);
  });
  if (held == infos.end()) return true;
  if (!overwrite) return false;
  Destruct(PMIX_INFO, &*held);
  infos.erase(held);
  return true;
}

}  // namespace

extern "C" {

pmix_status_t PMIx_Value_get_size(const pmix_value_t* value, size_t* size);

pmix_status_t PMIx_Info_load(pmix_info_t* info, const char* key, const void* data,
                             pmix_data_type_t type) {
  if (info == nullptr || key == nullptr) return PMIX_ERR_BAD_PARAM;
  LoadText(info->key, PMIX_MAX_KEYLEN, KeyView(key));
  info->flags = 0;
  return PMIx_Value_load(&info->value, data, type);
}

pmix_status_t PMIx_Info_xfer(pmix_info_t* target, const pmix_info_t* source) {
  if (target == nullptr || source == nullptr) return PMIX_ERR_BAD_PARAM;
  return Copy(PMIX_INFO, target, source);
}

pmix_boolean_t PMIx_Info_true(const pmix_info_t* info) { return TruthOf(info->value); }

pmix_status_t PMIx_Info_get_size(const pmix_info_t* info, size_t* size) {
  const pmix_status_t status = PMIx_Value_get_size(&info->value, size);
  *size += sizeof(pmix_info_t) - sizeof(pmix_value_t);
  return status;
}

#define FLAG(set, test, bit)                                        \
  void PMIx_Info_##set(pmix_info_t* info) { info->flags |= (bit); } \
  bool PMIx_Info_##test(const pmix_info_t* info) { return (info->flags & (bit)) != 0; }

FLAG(required, is_required, PMIX_INFO_REQD)
FLAG(processed, was_processed, PMIX_INFO_REQD_PROCESSED)
FLAG(set_end, is_end, PMIX_INFO_ARRAY_END)
FLAG(qualifier, is_qualifier, kQualifier)
FLAG(persistent, is_persistent, PMIX_INFO_PERSISTENT)

void PMIx_Info_optional(pmix_info_t* info) { info->flags &= ~PMIX_INFO_REQD; }
bool PMIx_Info_is_optional(const pmix_info_t* info) { return !PMIx_Info_is_required(info); }

void* PMIx_Info_list_start() { return new InfoList; }

size_t PMIx_Info_list_get_size(void* list) { return list == nullptr ? 0 : AsList(list).size(); }

void PMIx_Info_list_release(void* list) {
  if (list == nullptr) return;
  for (pmix_info_t& info : AsList(list)) Destruct(PMIX_INFO, &info);
  delete &AsList(list);
}

pmix_status_t PMIx_Info_list_add(void* list, const char* key, const void* data,
                                 pmix_data_type_t type) {
  pmix_info_t info;
  const pmix_status_t status = PMIx_Info_load(&info, key, data, type);
  if (status == PMIX_SUCCESS) AsList(list).push_back(info);
  return status;
}

pmix_status_t PMIx_Info_list_prepend(void* list, const char* key, const void* data,
                                     pmix_data_type_t type) {
  pmix_info_t info;
  const pmix_status_t status = PMIx_Info_load(&info, key, data, type);
  if (status == PMIX_SUCCESS) AsList(list).push_front(info);
  return status;
}

pmix_status_t PMIx_Info_list_xfer(void* list, const pmix_info_t* source) {
  pmix_info_t info;
  const pmix_status_t status = PMIx_Info_xfer(&info, source);
  if (status == PMIX_SUCCESS) AsList(list).push_back(info);
  return status;
}

pmix_status_t PMIx_Info_list_add_value(void* list, const char* key, const pmix_value_t* value) {
  pmix_info_t borrowed{.value = *value};
  LoadText(borrowed.key, PMIX_MAX_KEYLEN, KeyView(key));
  return PMIx_Info_list_xfer(list, &borrowed);
}

// The caller keeps owning the value.
pmix_status_t PMIx_Info_list_insert(void* list, pmix_info_t* info) {
  AsList(list).emplace_back(*info).flags |= PMIX_INFO_PERSISTENT;
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Info_list_add_unique(void* list, const char* key, const void* data,
                                        pmix_data_type_t type, bool overwrite) {
  if (!MakeWayFor(list, key, overwrite)) return PMIX_SUCCESS;
  return PMIx_Info_list_add(list, key, data, type);
}

pmix_status_t PMIx_Info_list_add_value_unique(void* list, const char* key,
                                              const pmix_value_t* value, bool overwrite) {
  if (!MakeWayFor(list, key, overwrite)) return PMIX_SUCCESS;
  return PMIx_Info_list_add_value(list, key, value);
}

pmix_status_t PMIx_Info_list_xfer_unique(void* list, const pmix_info_t* info, bool overwrite) {
  if (!MakeWayFor(list, info->key, overwrite)) return PMIX_SUCCESS;
  return PMIx_Info_list_xfer(list, info);
}

// Iterates: `cursor` is null at first, and then what the last call left in *next.
pmix_info_t* PMIx_Info_list_get_info(void* list, void* cursor, void** next) {
  InfoList& infos = AsList(list);
  auto at = infos.begin();
  while (cursor != nullptr && at != infos.end() && &*at != cursor) ++at;
  *next = infos.end() - at > 1 ? &*(at + 1) : nullptr;
  return at == infos.end() ? nullptr : &*at;
}

pmix_status_t PMIx_Info_list_convert(void* list, pmix_data_array_t* array) {
  if (list == nullptr || array == nullptr) return PMIX_ERR_BAD_PARAM;
  const InfoList& infos = AsList(list);
  *array = {.type = PMIX_INFO};
  if (infos.empty()) return PMIX_ERR_EMPTY;
  auto* copies = static_cast<pmix_info_t*>(Create(PMIX_INFO, infos.size()));
  if (copies == nullptr) return PMIX_ERR_NOMEM;
  array->array = copies;
  for (const pmix_info_t& info : infos) {
    if (const pmix_status_t status = Copy(PMIX_INFO, &copies[array->size++], &info)) return status;
  }
  return PMIX_SUCCESS;
}

}  // extern "C"
}  // namespace muster::shim
