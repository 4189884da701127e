// Launchers give the same words different meanings. A line has those of one of them.
#pragma once

#include "cli/dialects/line.h"

namespace muster::cli {

enum class Dialect { kOpenMpi5, kOpenMpi4, kHydra, kIntelHydra };

inline bool IsHydra(Dialect dialect) { return dialect >= Dialect::kHydra; }

// That of the only launcher that would take the line, else that of the programs' MPI library, else
// that of the launcher which `link` hides. The rest, and lines that mean the same to all, are read
// as Open MPI 5 reads them. Options that the dialect would not heed are taken off the line.
Dialect ChooseDialect(Line& line, const std::string& link);

}  // namespace muster::cli
