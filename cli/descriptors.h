// Generated protobuf code registers its descriptors before main, which is a tenth of all that
// `muster run` does. The linker diverts that to here. A message that needs its own registers them
// itself; only finding one by name, as gRPC's reflection does, needs this.
#pragma once

namespace muster::cli {

void RegisterDescriptors();

}  // namespace muster::cli
