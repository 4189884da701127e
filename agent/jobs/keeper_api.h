// What an agent asks of its keeper.
#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "agent/keeper/protocol.h"
#include "agent/local/frame_pipe.h"

namespace muster::agent {

class KeeperApi {
 public:
  // Gets a new shepherd and sends it the launch. The caller must set the pipe's handlers.
  virtual absl::StatusOr<std::unique_ptr<FramePipe>> Launch(const keeper::Launch& plan,
                                                            Fd segment) = 0;
  virtual void Hold(const keeper::Hold& hold, Fd segment) = 0;

 protected:
  ~KeeperApi() = default;
};

}  // namespace muster::agent
