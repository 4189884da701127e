// A user's copy of this machine's topology, since finding its devices takes longer than a launch.
#pragma once

#include <optional>
#include <string>

namespace muster::agent {

class TopologyCache {
 public:
  TopologyCache();

  // Nothing if the machine has been booted or its devices have changed since it was stored.
  std::optional<std::string> Read() const;
  // It does nothing if it cannot.
  void Store(const std::string& xml) const;

 private:
  std::string directory_;  // Empty if the user has none.
  std::string stamp_;
};

}  // namespace muster::agent
