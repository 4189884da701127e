// Generated protobuf code registers its descriptors before main. That makes `muster submit` a
// quarter slower, which a script that submits thousands of jobs feels, so the linker diverts it to
// here. A message that needs its own descriptor registers it itself; only finding one by name, as
// gRPC's reflection does, needs this.
#pragma once

namespace muster::cli {

void RegisterDescriptors();

}  // namespace muster::cli
