#include "agent/keeper/rank_streams.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>

#include <cerrno>

#include "common/base/posix.h"

namespace muster::keeper {
namespace {

// It passes bytes unchanged. Nothing if the system has run out of terminals.
std::optional<FdPair> MakeTerminal(const OutputPlan& plan) {
  Fd ours(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (!ours || unlockpt(ours.get()) != 0) return std::nullopt;
  Fd theirs(ioctl(ours.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
  termios settings{};
  if (!theirs || tcgetattr(theirs.get(), &settings) != 0) return std::nullopt;
  cfmakeraw(&settings);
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

std::optional<std::string> OpenOutputFile(const std::string& path, bool truncate,
                                          OutputSource& source) {
  if (path.empty()) return std::nullopt;
  for (size_t slash = path.find('/', 1); slash != std::string::npos;
       slash = path.find('/', slash + 1)) {
    mkdir(path.substr(0, slash).c_str(), 0777);
  }
  source.file_path = path;
  source.file.Reset(open(
      path.c_str(),
      O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | (truncate ? O_TRUNC : 0),
      0666));
  struct stat status {};
  if (!source.file || fstat(source.file.get(), &status) != 0)
    return "cannot write " + path + ": " + ErrorText(errno);
  // Its reader could hold up the shepherd, which must stay able to end the job.
  if (S_ISFIFO(status.st_mode)) return "cannot write " + path + ": it is a pipe";
  return std::nullopt;
}

}  // namespace

std::optional<std::string> RankStreams::Open(const RankPlan& rank, const Launch& plan, bool again) {
  const OutputPlan& how = plan.output;
  const bool made = ((how.terminal && Join(MakeTerminal(how), output.fd, stdio[1])) ||
                     Join(MakePipe(), output.fd, stdio[1])) &&
                    (how.merge_stderr ? static_cast<bool>(stdio[2] = Duplicate(stdio[1].get()))
                                      : Join(MakePipe(), errors.fd, stdio[2])) &&
                    (!rank.takes_stdin || again || Join(MakePipe(), stdio[0], input)) &&
                    (!plan.with_pmi_socket || Join(MakeSocketPair(), pmi, rank_pmi));
  if (!made) return "cannot make a pipe: " + ErrorText(errno);
  for (const Fd* ours : {&input, &output.fd, &errors.fd, &pmi}) {
    if (*ours) SetNonBlocking(ours->get());
  }
  if (auto reason = OpenOutputFile(rank.stdout_file, how.truncate_stdout_file && !again, output))
    return reason;
  return errors.fd ? OpenOutputFile(rank.stderr_file, how.truncate_stderr_file && !again, errors)
                   : std::nullopt;
}

}  // namespace muster::keeper
