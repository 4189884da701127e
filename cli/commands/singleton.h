// An MPICH program that was started alone runs `mpiexec -pmi_args PORT INTERFACE KEY PID` when it
// first needs a launcher, and waits for a call on that port. It becomes a job of one rank, whose
// process is a relay between that port and its own PMI socket.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace muster::cli {

// Those of `muster run` for the job. Nothing unless these are such words.
std::optional<std::vector<std::string>> WordsForSingleton(std::span<const std::string> words);

// If the job of those words has not started, the program would otherwise wait for ever.
void HangUpOnSingleton(const std::vector<std::string>& words);

}  // namespace muster::cli
