// Has a process whose stdout is forwarded flush each line, as it would to a terminal, so that what
// it has printed outlives a crash. Unlike a terminal, a pipe stays fast, and no program colours its
// output or refuses to write binary data to one.

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "common/base/local_protocol.h"

namespace muster::shim {
namespace {

[[gnu::constructor]] void BufferStdoutByLines() {
  const char* forwarded = std::getenv(local::kStdoutVariable);
  struct stat output {};
  // The second is stdbuf's, whose user has chosen.
  if (forwarded == nullptr || std::getenv("_STDBUF_O") != nullptr ||
      fstat(STDOUT_FILENO, &output) != 0 || !S_ISFIFO(output.st_mode) ||
      output.st_ino != std::strtoull(forwarded, nullptr, 10))
    return;
  // glibc writes a block that fits its buffer at once, and the end of a larger one line by line.
  static std::array<char, 256 << 10> buffer;
  std::setvbuf(stdout, buffer.data(), _IOLBF, buffer.size());
  // Python has buffers of its own.
  if (std::string_view(program_invocation_short_name).starts_with("python"))
    setenv("PYTHONUNBUFFERED", "1", /*replace=*/0);
}

}  // namespace
}  // namespace muster::shim
