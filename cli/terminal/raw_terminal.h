// While it exists, each key that is typed at stdin's terminal is read as it is, Ctrl-C too.
#pragma once

#include <termios.h>

#include <optional>

#include "muster/v1/job.pb.h"

namespace muster::cli {

// Nothing if `fd` is no terminal.
std::optional<v1::OutputFormat::Terminal> SizeOfTerminal(int fd);

class RawTerminal {
 public:
  // It does nothing unless stdin is a terminal that has this process in its foreground.
  RawTerminal();
  ~RawTerminal();
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;

 private:
  std::optional<termios> before_;
};

}  // namespace muster::cli
