#include "client-shim/values/hwloc_objects.h"

#include <dlfcn.h>

#include "client-shim/values/memory.h"

namespace muster::shim {
namespace {

// Calls a function of hwloc 2, or returns `missing` if there is no such library.
template <class Result, class... Arguments>
Result Call(const char* name, Result missing, Arguments... arguments) {
  void* function = dlsym(RTLD_DEFAULT, name);
  // A plug-in's dependencies are not in the global scope.
  if (function == nullptr) {
    if (void* library = dlopen("libhwloc.so.15", RTLD_LAZY)) function = dlsym(library, name);
  }
  if (function == nullptr) return missing;
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

void DestroyBitmap(void* bitmap) { Call("hwloc_bitmap_free", 0, bitmap); }

char* BitmapToText(void* bitmap) {
  char* text = nullptr;
  return Call("hwloc_bitmap_list_asprintf", -1, &text, bitmap) < 0 ? nullptr : text;
}

void* BitmapFromText(const char* text) {
  void* bitmap = Call<void*>("hwloc_bitmap_alloc", nullptr);
  if (bitmap == nullptr || Call("hwloc_bitmap_list_sscanf", -1, bitmap, text) == 0) return bitmap;
  DestroyBitmap(bitmap);
  return nullptr;
}

void DestroyTopology(void* topology) { Call("hwloc_topology_destroy", 0, topology); }

char* TopologyToText(void* topology) {
  char* xml = nullptr;
  int length = 0;
  if (Call("hwloc_topology_export_xmlbuffer", -1, topology, &xml, &length, 0UL) != 0)
    return nullptr;
  char* text = CopyOut(xml);
  Call("hwloc_free_xmlbuffer", 0, topology, xml);
  return text;
}

void* TopologyFromText(const char* text) {
  void* topology = nullptr;
  if (Call("hwloc_topology_init", -1, &topology) != 0) return nullptr;
  constexpr int kKeepAll = 0;  // HWLOC_TYPE_FILTER_KEEP_ALL
  const int length = static_cast<int>(std::strlen(text) + 1);
  if (Call("hwloc_topology_set_xmlbuffer", -1, topology, text, length) == 0 &&
      Call("hwloc_topology_set_all_types_filter", -1, topology, kKeepAll) == 0 &&
      Call("hwloc_topology_load", -1, topology) == 0) {
    return topology;
  }
  DestroyTopology(topology);
  return nullptr;
}

}  // namespace

constinit const Foreign kHwlocBitmap{BitmapToText, BitmapFromText, DestroyBitmap};
constinit const Foreign kHwlocTopology{TopologyToText, TopologyFromText, DestroyTopology};

}  // namespace muster::shim
