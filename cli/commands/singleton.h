// An MPICH program that was started alone runs `mpiexec -pmi_args PORT INTERFACE KEY PID` when it
// first needs a launcher, and waits for a call on that port. It becomes a job of one rank, whose
// process is a relay between that port and its own PMI socket.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace muster::cli {

class Singleton {
 public:
  // Nothing unless these are such words.
  static std::optional<Singleton> In(std::span<const std::string> words);

  // Those of `muster run` for the job.
  std::span<const std::string> words() const { return words_; }
  // If the job has not started, the program would otherwise wait for ever.
  void HangUp() const;

 private:
  std::vector<std::string> words_;
};

}  // namespace muster::cli
