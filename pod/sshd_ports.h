// The ports that sshd would listen on. Scripts and probes connect to them to see that a worker is
// up.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "common/base/fd.h"

namespace muster::pod {

class SshdPorts {
 public:
  // One of sshd's options, by its letter.
  void NoteOption(int option, const char* value);

  // Listeners that stay open on exec. A port that is taken or forbidden is left out, since Muster
  // itself needs none of them.
  std::vector<Fd> Listen() const;

 private:
  std::set<int> Ports() const;

  std::set<int> given_;
  std::string settings_;  // Those of -o, one on each line.
  std::string file_ = "/etc/ssh/sshd_config";
};

}  // namespace muster::pod
