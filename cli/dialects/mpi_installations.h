// The MPI libraries and launchers that are installed on this host.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace muster::cli {

// Open MPI 4 stands for all that come with ORTE, and MPICH for its derivatives too.
enum class MpiFamily { kUnknown, kOpenMpi4, kOpenMpi5, kMpich, kIntel };

struct ProgramMpi {
  MpiFamily family = MpiFamily::kUnknown;
  std::string program;  // The word of the command that is linked with it.
  std::string library;
  std::vector<std::string> missing;  // Libraries of the command that the loader does not find.
};

// In PATH and then in the working directory, as a job's is looked for. Empty if it is not there.
std::string FindProgram(const std::string& name);

// Asks the loader about the program, and then about its arguments, in case it is a wrapper.
ProgramMpi FindMpiOf(std::span<const std::string> argv);

// Of the launcher that a shell would find by this name if Muster had no link to it.
MpiFamily FamilyOfHiddenLauncher(const std::string& name);

// Those that mpirun would read for the program, with the one that wins first. They may not exist.
std::vector<std::string> OpenMpiParameterFiles(const std::string& program);

}  // namespace muster::cli
