#include "cli/terminal/raw_terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

namespace muster::cli {

std::optional<v1::OutputFormat::Terminal> SizeOfTerminal(int fd) {
  winsize size{};
  if (ioctl(fd, TIOCGWINSZ, &size) != 0) return std::nullopt;
  v1::OutputFormat::Terminal terminal;
  terminal.set_rows(size.ws_row);
  terminal.set_columns(size.ws_col);
  return terminal;
}

RawTerminal::RawTerminal() {
  termios settings{};
  if (tcgetpgrp(STDIN_FILENO) != getpgrp() || tcgetattr(STDIN_FILENO, &settings) != 0) return;
  before_ = settings;
  cfmakeraw(&settings);
  settings.c_oflag = before_->c_oflag;  // The lines of other ranks need their carriage returns.
  tcsetattr(STDIN_FILENO, TCSANOW, &settings);
}

RawTerminal::~RawTerminal() {
  if (before_) tcsetattr(STDIN_FILENO, TCSANOW, &*before_);
}

}  // namespace muster::cli
