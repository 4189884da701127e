// The descriptors that join one rank to its shepherd.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "agent/keeper/output_pipes.h"

namespace muster::keeper {

struct RankStreams {
  // Beyond those of the plan.
  struct Wishes {
    bool no_input = false;
    bool terminal = false;
  };

  // Returns the reason if it fails.
  std::optional<std::string> Open(const RankPlan& rank, const Launch& plan, OutputFiles& files,
                                  Wishes wishes);
  // Once its process has copies of them.
  void CloseRanksEnds() {
    stdio = {};
    rank_pmi.Reset();
  }

  // The rank's ends. Stdin is empty if it takes none.
  std::array<Fd, 3> stdio;
  Fd rank_pmi;

  // Ours, which do not block. Each is empty if the rank has no such stream.
  Fd input;
  OutputSource output;
  OutputSource errors;
  Fd pmi;
};

}  // namespace muster::keeper
