// Which MPI library a program will load, or a process has.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace muster::keeper {

struct ProgramKind {
  bool is_mpich() const { return mpi_library.ends_with(".so.12"); }

  bool is_binary = false;
  bool is_dynamic = false;
  std::string mpi_library;         // One that it names itself; or empty.
  std::string open_mpi_directory;  // That of its libmpi, if that is Open MPI's and can be found.
  std::vector<std::string> search_path;  // For its libraries, ahead of the system's.
  // Its PMIx client is of a kind that preloading cannot replace.
  bool needs_gateway = false;
  // glibc is linked into it, so only a terminal can have it flush each line.
  bool has_own_stdio = false;
};

// Reads the program's ELF headers, and runs nothing. `library_path` is its LD_LIBRARY_PATH.
ProgramKind ExamineProgram(const std::string& path, const std::string& library_path);

// Among its constants.
bool LibraryHasText(const std::string& path, std::string_view text);

struct LoadedMpi {
  std::string library;       // Its path; empty if there is none.
  bool initialized = false;  // False also where that cannot be seen.
  pid_t pid = 0;             // Of the process that has initialised it.
};

// In the process or one of its descendants.
LoadedMpi FindLoadedMpi(pid_t pid);

// The path of an OpenPMIx of version 5 or later that a descendant has loaded; or empty. Such a
// client cannot make groups with the server of another version.
std::string FindNewerPmix();

}  // namespace muster::keeper
