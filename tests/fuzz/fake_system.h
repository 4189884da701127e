// Stands in for what the command line asks of the machine. An input may name any path, and must
// neither read a real file nor have an outcome that depends on where it runs.
#pragma once

#include <map>
#include <string>

namespace muster::fuzz {

// All that ReadFile finds, by path.
std::map<std::string, std::string>& FakeFiles();

}  // namespace muster::fuzz
