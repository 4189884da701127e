// Where the loader will find a program's libraries. It reads files, and runs nothing.
#pragma once

#include <string>
#include <vector>

#include "agent/keeper/elf_file.h"

namespace muster::keeper {

// The directories that the loader tries first for the `file` at `path`, in order.
std::vector<std::string> SearchPathOf(const ElfFile& file, const std::string& path,
                                      const std::string& library_path);

// Empty if none of them has it.
std::string DirectoryAmong(const std::vector<std::string>& search_path, const std::string& library);

// The same, but it goes on to the system's libraries.
std::string DirectoryOfLibrary(const std::string& library,
                               const std::vector<std::string>& search_path);

}  // namespace muster::keeper
