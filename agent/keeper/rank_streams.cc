#include "agent/keeper/rank_streams.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <cerrno>

#include "common/base/posix.h"

namespace muster::keeper {
namespace {

// Unless it is `interactive`, it passes bytes unchanged. Nothing if the system has run out of
// terminals.
std::optional<FdPair> MakeTerminal(const OutputPlan& plan, bool interactive = false) {
  Fd ours(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (!ours || unlockpt(ours.get()) != 0) return std::nullopt;
  Fd theirs(ioctl(ours.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
  termios settings{};
  if (!theirs || tcgetattr(theirs.get(), &settings) != 0) return std::nullopt;
  settings.c_iflag |= IUTF8;
  if (!interactive) cfmakeraw(&settings);
  tcsetattr(theirs.get(), TCSANOW, &settings);
  const winsize size{.ws_row = plan.rows, .ws_col = plan.columns};
  ioctl(theirs.get(), TIOCSWINSZ, &size);
  return FdPair{std::move(ours), std::move(theirs)};
}

bool Join(std::optional<FdPair> ends, Fd& first, Fd& second) {
  if (!ends) return false;
  first = std::move(ends->first);
  second = std::move(ends->second);
  return true;
}

}  // namespace

std::optional<std::string> RankStreams::Open(const RankPlan& rank, const Launch& plan,
                                             OutputFiles& files, Wishes wishes) {
  const OutputPlan& how = plan.output;
  output.interactive = plan.pty && rank.takes_stdin && !wishes.no_input;
  const auto make_pty = [&] {
    return Join(MakeTerminal(how, /*interactive=*/true), output.fd, stdio[1]) &&
           (input = Duplicate(output.fd.get())) && (stdio[0] = Duplicate(stdio[1].get())) &&
           (stdio[2] = Duplicate(stdio[1].get()));
  };
  const auto make_pipes = [&] {
    return (((how.terminal || wishes.terminal) && Join(MakeTerminal(how), output.fd, stdio[1])) ||
            Join(MakePipe(), output.fd, stdio[1])) &&
           (how.merge_stderr ? static_cast<bool>(stdio[2] = Duplicate(stdio[1].get()))
                             : Join(MakePipe(), errors.fd, stdio[2])) &&
           (!rank.takes_stdin || wishes.no_input || Join(MakePipe(), stdio[0], input));
  };
  const bool made = (output.interactive ? make_pty() : make_pipes()) &&
                    (!plan.with_pmi_socket || Join(MakeSocketPair(), pmi, rank_pmi));
  if (!made) return "cannot make a pipe: " + ErrorText(errno);
  for (const Fd* ours : {&input, &output.fd, &errors.fd, &pmi}) {
    if (*ours) SetNonBlocking(ours->get());
  }
  errors.is_stderr = true;
  if (auto reason = files.Open(rank.stdout_file, how.truncate_stdout_file, output)) return reason;
  return errors.fd ? files.Open(rank.stderr_file, how.truncate_stderr_file, errors) : std::nullopt;
}

}  // namespace muster::keeper
