#include "client-shim/values/hwloc_objects.h"

#include <dlfcn.h>

#include "client-shim/values/memory.h"

namespace muster::shim {
namespace {

void DestroyBitmap(void* bitmap) { CallHwloc("hwloc_bitmap_free", 0, bitmap); }

char* BitmapToText(void* bitmap) {
  char* text = nullptr;
  return CallHwloc("hwloc_bitmap_list_asprintf", -1, &text, bitmap) < 0 ? nullptr : text;
}

void* BitmapFromText(const char* text) {
  void* bitmap = CallHwloc<void*>("hwloc_bitmap_alloc", nullptr);
  if (bitmap == nullptr || CallHwloc("hwloc_bitmap_list_sscanf", -1, bitmap, text) == 0)
    return bitmap;
  DestroyBitmap(bitmap);
  return nullptr;
}

void DestroyTopology(void* topology) { CallHwloc("hwloc_topology_destroy", 0, topology); }

char* TopologyToText(void* topology) {
  char* xml = nullptr;
  int length = 0;
  if (CallHwloc("hwloc_topology_export_xmlbuffer", -1, topology, &xml, &length, 0UL) != 0)
    return nullptr;
  char* text = CopyOut(xml);
  CallHwloc("hwloc_free_xmlbuffer", 0, topology, xml);
  return text;
}

void* TopologyFromText(const char* text) { return LoadHwlocTopology(text, /*flags=*/0); }

}  // namespace

void* FindHwlocFunction(const char* name) {
  void* function = dlsym(RTLD_DEFAULT, name);
  if (function != nullptr) return function;
  // A plug-in's dependencies are not in the global scope.
  void* library = dlopen("libhwloc.so.15", RTLD_LAZY);
  return library == nullptr ? nullptr : dlsym(library, name);
}

void* LoadHwlocTopology(const char* xml, uint64_t flags) {
  void* topology = nullptr;
  if (CallHwloc("hwloc_topology_init", -1, &topology) != 0) return nullptr;
  constexpr int kKeepAll = 0;  // HWLOC_TYPE_FILTER_KEEP_ALL
  const int length = static_cast<int>(View(xml).size() + 1);
  if ((xml == nullptr ||
       CallHwloc("hwloc_topology_set_xmlbuffer", -1, topology, xml, length) == 0) &&
      CallHwloc("hwloc_topology_set_flags", -1, topology, flags) == 0 &&
      CallHwloc("hwloc_topology_set_io_types_filter", -1, topology, kKeepAll) == 0 &&
      CallHwloc("hwloc_topology_load", -1, topology) == 0) {
    return topology;
  }
  DestroyTopology(topology);
  return nullptr;
}

constinit const Foreign kHwlocBitmap{BitmapToText, BitmapFromText, DestroyBitmap};
constinit const Foreign kHwlocTopology{TopologyToText, TopologyFromText, DestroyTopology};

}  // namespace muster::shim
