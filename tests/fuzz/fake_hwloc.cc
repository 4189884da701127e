// Stands in for hwloc, whose parsers are not ours. An object is a copy of its text, so one that
// leaks or is destroyed twice still shows.

#include "client-shim/values/hwloc_objects.h"
#include "client-shim/values/memory.h"

namespace muster::shim {
namespace {

constexpr Foreign kKeptAsText{
    .to_text = [](void* object) { return CopyOut(static_cast<const char*>(object)); },
    .from_text = [](const char* text) -> void* { return *text == '!' ? nullptr : CopyOut(text); },
    .destroy = [](void* object) { std::free(object); }};

}  // namespace

constinit const Foreign kHwlocBitmap = kKeptAsText;
constinit const Foreign kHwlocTopology = kKeptAsText;

}  // namespace muster::shim
