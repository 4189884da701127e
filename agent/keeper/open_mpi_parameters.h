// The parameters that a user or a site has given Open MPI, in the environment and in its files.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "agent/keeper/environment.h"
#include "agent/keeper/program_kind.h"

namespace muster::keeper {

// Where the installation keeps openmpi-mca-params.conf. Empty if that file is not found.
std::string OpenMpiSiteDirectory(const ProgramKind& kind, const Environment& environment);

struct OpenMpiParameter {
  std::string value;
  bool yields_to_variable = false;  // It is from a file, other than the site's file of overrides.
};
using OpenMpiParameters = std::map<std::string, OpenMpiParameter, std::less<>>;

// Nothing unless all of them are known: a file may be missing or odd, or name further ones.
std::optional<OpenMpiParameters> ReadOpenMpiParameters(const ProgramKind& kind,
                                                       const Environment& environment);

}  // namespace muster::keeper
