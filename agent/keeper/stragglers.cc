#include "agent/keeper/stragglers.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/base/posix.h"

namespace muster::keeper {
namespace {

using std::chrono::seconds;

constexpr std::chrono::milliseconds kLookInterval(500);
constexpr seconds kQuietWait(3);
// A filter has been given the last of its input, and so is expected to end. Any other may be a
// server.
constexpr seconds kIdleFilterLimit(60);
constexpr seconds kIdleWriterLimit(15);
constexpr std::chrono::hours kLongestWait(1);

// Either counts as work. A loop that prints statistics stays below both.
constexpr uint64_t kWorkTicks = 100;
constexpr uint64_t kWorkBytes = 1 << 20;

struct OpenPipes {
  std::vector<FileId> read;
  std::vector<FileId> written;  // And terminals.
};

OpenPipes PipesOf(const Descendant& process) {
  const Fd directory(open((process.directory + "/fd").c_str(), O_RDONLY | O_CLOEXEC));
  OpenPipes pipes;
  for (const std::string& fd : ListDirectory(directory)) {
    struct stat link {};
    struct stat file {};
    if (fstatat(directory.get(), fd.c_str(), &link, AT_SYMLINK_NOFOLLOW) != 0 ||
        fstatat(directory.get(), fd.c_str(), &file, 0) != 0)
      continue;
    // The link's mode is that of the descriptor.
    if ((link.st_mode & S_IWUSR) != 0) {
      pipes.written.emplace_back(file.st_dev, file.st_ino);
    } else if (S_ISFIFO(file.st_mode)) {
      pipes.read.emplace_back(file.st_dev, file.st_ino);
    }
  }
  return pipes;
}

std::string NameProcesses(const std::vector<Descendant>& processes) {
  constexpr size_t kMaxNamed = 8;
  std::string names;
  for (size_t i = 0; i < std::min(processes.size(), kMaxNamed); ++i) {
    names.append(i == 0 ? "" : ", ").append(processes[i].name);
    names.append(" (pid ").append(std::to_string(processes[i].pid)).append(")");
  }
  if (processes.size() > kMaxNamed)
    names += " and " + std::to_string(processes.size() - kMaxNamed) + " more";
  return names;
}

}  // namespace

FileId IdOfFile(const std::string& path) {
  struct stat status {};
  stat(path.c_str(), &status);
  return {status.st_dev, status.st_ino};
}

bool Stragglers::Look(const Streams& streams) {
  const std::vector<Descendant> all = ListDescendants();
  std::vector<OpenPipes> pipes;
  std::set<FileId> fed = streams.input;
  for (const Descendant& process : all) {
    const OpenPipes& own = pipes.emplace_back(PipesOf(process));
    fed.insert(own.written.begin(), own.written.end());
  }
  // One that has exited while we looked may have left its work to the next in its pipeline.
  const bool changed = ListDescendants().size() < all.size();

  awaited_.clear();
  bool any_filter = false;
  for (size_t i = 0; i < all.size(); ++i) {
    const bool is_filter =
        std::ranges::any_of(pipes[i].read, [&](const FileId& id) { return !fed.contains(id); });
    const bool is_writer = std::ranges::any_of(
        pipes[i].written, [&](const FileId& id) { return streams.output.contains(id); });
    if (is_filter || (is_writer && all[i].in_our_session)) awaited_.push_back(all[i]);
    any_filter = any_filter || is_filter;
  }
  NoteWork(all, streams.output_is_held_up);
  const Clock::time_point now = Clock::now();
  next_look_ = now + kLookInterval;
  return (changed || !awaited_.empty()) && now < began_ + kLongestWait &&
         now < worked_at_ + (any_filter ? kIdleFilterLimit : kIdleWriterLimit);
}

void Stragglers::NoteWork(const std::vector<Descendant>& all, bool held_up) {
  Work work;
  for (const Descendant& process : all) {
    work.written_bytes += NumberAfter("wchar:", process.directory + "/io");
    work.cpu_ticks += process.cpu_ticks;
  }
  // The sums fall when we reap one of them.
  work_ = {std::min(work_.cpu_ticks, work.cpu_ticks),
           std::min(work_.written_bytes, work.written_bytes)};
  if (held_up || std::ranges::any_of(awaited_, &Descendant::waits_for_disk) ||
      work.cpu_ticks >= work_.cpu_ticks + kWorkTicks ||
      work.written_bytes >= work_.written_bytes + kWorkBytes) {
    worked_at_ = Clock::now();
    work_ = work;
  }
}

std::string Stragglers::DescribeAwaited() const {
  return Clock::now() < began_ + kQuietWait ? "" : NameProcesses(awaited_);
}

std::string Stragglers::DescribeAll() { return NameProcesses(ListDescendants()); }

}  // namespace muster::keeper
