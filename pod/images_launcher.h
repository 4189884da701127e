// In an image whose glibc is too old for the shim, the image's own mpirun does the work.
#pragma once

#include <string>

#include "pod/tools.h"

namespace muster::pod {

// Its path. Empty if Muster's mpirun can serve, or if PATH has no other program of that name.
std::string LauncherInPlaceOfOurs(const Tools& tools, const std::string& name);

}  // namespace muster::pod
