// Construct, destruct, create and free for each PMIx struct. From 4.2.3 on, the macros in PMIx's
// headers call these.

#include <pmix.h>

#include "client-shim/values/memory.h"
#include "client-shim/values/packing.h"

namespace muster::shim {
namespace {

char* CopyOrNull(const char* text) { return text == nullptr ? nullptr : CopyOut(text); }

}  // namespace

extern "C" {

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define LIFETIME(Name, T, code)                                        \
  void PMIx_##Name##_construct(T* object) { Construct(code, object); } \
  void PMIx_##Name##_destruct(T* object) { Destruct(code, object); }   \
  void PMIx_##Name##_free(T* array, size_t count) { Free(code, array, count); }

#define FAMILY(Name, T, code) \
  LIFETIME(Name, T, code)     \
  T* PMIx_##Name##_create(size_t count) { return static_cast<T*>(Create(code, count)); }
// NOLINTEND(bugprone-macro-parentheses)

FAMILY(App, pmix_app_t, PMIX_APP)
FAMILY(Byte_object, pmix_byte_object_t, PMIX_BYTE_OBJECT)
FAMILY(Cpuset, pmix_cpuset_t, PMIX_PROC_CPUSET)
FAMILY(Device_distance, pmix_device_distance_t, PMIX_DEVICE_DIST)
FAMILY(Disk_stats, pmix_disk_stats_t, PMIX_DISK_STATS)
FAMILY(Endpoint, pmix_endpoint_t, PMIX_ENDPOINT)
FAMILY(Envar, pmix_envar_t, PMIX_ENVAR)
FAMILY(Geometry, pmix_geometry_t, PMIX_GEOMETRY)
FAMILY(Info, pmix_info_t, PMIX_INFO)
FAMILY(Net_stats, pmix_net_stats_t, PMIX_NET_STATS)
FAMILY(Node_stats, pmix_node_stats_t, PMIX_NODE_STATS)
FAMILY(Pdata, pmix_pdata_t, PMIX_PDATA)
FAMILY(Proc, pmix_proc_t, PMIX_PROC)
FAMILY(Proc_info, pmix_proc_info_t, PMIX_PROC_INFO)
FAMILY(Proc_stats, pmix_proc_stats_t, PMIX_PROC_STATS)
FAMILY(Query, pmix_query_t, PMIX_QUERY)
FAMILY(Regattr, pmix_regattr_t, PMIX_REGATTR)
FAMILY(Topology, pmix_topology_t, PMIX_TOPO)
FAMILY(Value, pmix_value_t, PMIX_VALUE)
LIFETIME(Coord, pmix_coord_t, PMIX_COORD)

pmix_coord_t* PMIx_Coord_create(size_t dimensions, size_t count) {
  auto* coords = static_cast<pmix_coord_t*>(Create(PMIX_COORD, count));
  for (size_t i = 0; coords != nullptr && i < count; ++i) {
    coords[i].coord = Allocate<uint32_t>(dimensions);
    coords[i].dims = dimensions;
  }
  return coords;
}

void PMIx_Data_array_init(pmix_data_array_t* array, pmix_data_type_t type) {
  *array = {.type = type};
}

void PMIx_Data_array_construct(pmix_data_array_t* array, size_t count, pmix_data_type_t type) {
  void* elements = Create(type, count);
  *array = {.type = type, .size = elements == nullptr ? 0 : count, .array = elements};
}

void PMIx_Data_array_destruct(pmix_data_array_t* array) { Destruct(PMIX_DATA_ARRAY, array); }

pmix_data_array_t* PMIx_Data_array_create(size_t count, pmix_data_type_t type) {
  auto* array = Allocate<pmix_data_array_t>();
  if (array != nullptr) PMIx_Data_array_construct(array, count, type);
  return array;
}

void PMIx_Data_array_free(pmix_data_array_t* array) { Free(PMIX_DATA_ARRAY, array, 1); }

void PMIx_App_info_create(pmix_app_t* app, size_t count) {
  app->info = PMIx_Info_create(count);
  app->ninfo = count;
}

void PMIx_App_release(pmix_app_t* app) { Free(PMIX_APP, app, 1); }

void PMIx_Query_qualifiers_create(pmix_query_t* query, size_t count) {
  query->qualifiers = PMIx_Info_create(count);
  query->nqual = count;
}

void PMIx_Query_release(pmix_query_t* query) { Free(PMIX_QUERY, query, 1); }

// Takes over the bytes.
void PMIx_Byte_object_load(pmix_byte_object_t* object, char* bytes, size_t size) {
  object->bytes = bytes;
  object->size = size;
}

void PMIx_Envar_load(pmix_envar_t* envar, const char* name, const char* value, char separator) {
  *envar = {CopyOrNull(name), CopyOrNull(value), separator};
}

void PMIx_Regattr_load(pmix_regattr_t* attribute, const char* name, const char* key,
                       pmix_data_type_t type, const char* description) {
  attribute->name = CopyOrNull(name);
  LoadText(attribute->string, PMIX_MAX_KEYLEN, KeyView(key));
  attribute->type = type;
  if (description != nullptr) pmix_argv_append_nosize(&attribute->description, description);
}

void PMIx_Regattr_xfer(pmix_regattr_t* target, const pmix_regattr_t* source) {
  Copy(PMIX_REGATTR, target, source);
}

void PMIx_Fabric_construct(pmix_fabric_t* fabric) { *fabric = {}; }

}  // extern "C"
}  // namespace muster::shim
