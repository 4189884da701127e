// The port at which a job's gateway can be called before it runs.
//
// A wrapper or a container may take the shim from a rank, whose MPI library then looks for a server
// of OpenPMIx. Starting one for every job would take longer than the rest of a launch.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/keeper/protocol.h"
#include "common/base/fd.h"

namespace muster::keeper {

class StandbyPort {
 public:
  // Nothing if there is no loopback network.
  static std::optional<StandbyPort> Open();
  explicit StandbyPort(Fd listener);

  const Fd& listener() const { return listener_; }

  // What leads a client of OpenPMIx here. `directory` is the job's.
  std::vector<EnvironmentEdit> Variables(const std::string& nspace,
                                         const std::string& directory) const;

  // Whether this process's user is among those who are connected, or wait to be.
  bool IsCalledByOwner() const { return !OwnersPorts().empty(); }
  // Empty for a caller who is another user, or has gone.
  Fd Accept() const;

 private:
  std::vector<uint16_t> OwnersPorts() const;

  Fd listener_;
  uint16_t port_ = 0;
};

}  // namespace muster::keeper
