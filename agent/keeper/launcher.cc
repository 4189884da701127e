#include "agent/keeper/launcher.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "agent/keeper/account.h"
#include "common/base/mpi_libraries.h"
#include "common/base/posix.h"

namespace muster::keeper {
namespace {

using Cause = LaunchFailed::Cause;

// The shepherd holds stdout, stderr and the PMI socket of each rank, and a few of its own.
constexpr rlim_t kDescriptorsPerRank = 3;
constexpr rlim_t kSpareDescriptors = kPmiFd + 1;

constexpr std::string_view kDefaultSearchPath = "/usr/local/bin:/usr/bin:/bin";

// 0, or why `path` cannot be run.
int CheckExecutable(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return errno;
  if (S_ISDIR(status.st_mode)) return EISDIR;
  return Access(path.c_str(), X_OK) == 0 ? 0 : errno;
}

bool RunsContainer(const std::vector<std::string>& argv) {
  return std::ranges::any_of(argv, [](std::string_view word) {
    return mpi::IsContainerRuntime(word.substr(word.rfind('/') + 1)) || word.ends_with(".sif");
  });
}

struct Found {
  std::string path;
  int error = ENOENT;
};

// Searches as a shell does, and then the working directory, as mpirun does.
Found FindProgram(const std::string& name, const Environment& environment) {
  if (name.find('/') != std::string::npos) return {name, CheckExecutable(name)};
  const std::string* variable = environment.Find("PATH");
  const std::string search = (variable != nullptr ? *variable : std::string(kDefaultSearchPath));
  Found best;
  for (size_t begin = 0; begin <= search.size() + 1;) {
    const size_t end = std::max(begin, std::min(search.find(':', begin), search.size()));
    const std::string path = (end > begin ? search.substr(begin, end - begin) : ".") + "/" + name;
    const int error = CheckExecutable(path);
    if (error == 0) return {path, 0};
    if (error == EACCES && Access(path.c_str(), F_OK) == 0) best = {path, error};
    begin = end + 1;
  }
  return best;
}

LaunchFailed CannotRun(Rank rank, const std::string& program, int error) {
  const std::string what = "cannot run '" + program + "': ";
  switch (error) {
    case ENOENT:
    case ENOTDIR: return {Cause::kNotFound, rank, what + "not found"};
    case EAGAIN:
    case ENOMEM:
    case EMFILE:
    case ENFILE: return {Cause::kSystem, rank, what + ErrorText(error)};
    default: return {Cause::kNotExecutable, rank, what + ErrorText(error)};
  }
}

}  // namespace

std::optional<LaunchFailed> Launcher::Prepare() {
  if (std::optional<std::string> reason = PrepareFiles()) {
    return LaunchFailed{Cause::kSystem, plan_.ranks.front().rank, *reason};
  }
  apps_.resize(plan_.apps.size());
  for (const RankPlan& rank : plan_.ranks) {
    if (apps_[rank.app]) continue;
    if (std::optional<LaunchFailed> failure = PrepareApp(rank)) return failure;
  }
  if (std::optional<std::string> reason =
          plan_.with_shim ? surroundings_.PrepareShim() : std::nullopt)
    return LaunchFailed{Cause::kNode, plan_.ranks.front().rank, *reason};
  surroundings_.TakeUmaskAndLimits();
  return std::nullopt;
}

std::optional<std::string> Launcher::CheckDescriptorLimit() const {
  rlim_t needed = kSpareDescriptors;
  for (const RankPlan& rank : plan_.ranks) {
    needed += kDescriptorsPerRank +
              std::ranges::count(std::array{rank.takes_stdin, !rank.stdout_file.empty(),
                                            !rank.stderr_file.empty()},
                                 true);
  }
  if (needed <= site_.descriptor_limit.rlim_max) return std::nullopt;
  return std::to_string(plan_.ranks.size()) + " ranks need " + std::to_string(needed) +
         " file descriptors, but the hard limit (ulimit -Hn) is " +
         std::to_string(site_.descriptor_limit.rlim_max);
}

std::optional<std::string> Launcher::PrepareFiles() {
  if (std::optional<std::string> reason = CheckDescriptorLimit()) return reason;
  const std::string brought = surroundings_.DirectoryOf({.among_files = true});
  if (!plan_.files.empty() || std::ranges::any_of(plan_.apps, &AppPlan::among_files))
    mkdir(brought.c_str(), 0700);
  for (const local::File& file : plan_.files) {
    if (WriteNewFile(brought + "/" + file.name, file.bytes, file.executable ? 0700 : 0600))
      continue;
    return "cannot write " + brought + "/" + file.name + ": " + ErrorText(errno);
  }
  null_.Reset(open("/dev/null", O_RDONLY | O_CLOEXEC));
  return std::nullopt;
}

bool Launcher::names_topology_file() const {
  return std::ranges::any_of(apps_, [](const std::optional<App>& app) {
    return app && app->environment.Get("HWLOC_XMLFILE").ends_with(kTopologyFile);
  });
}

std::vector<std::string> Launcher::UsersPlaces() const {
  const uint32_t app = plan_.ranks.front().app;
  std::vector<std::string> places;
  if (!plan_.apps[app].among_files) places.push_back(plan_.apps[app].working_directory);
  if (const std::string* home = apps_[app]->environment.Find("HOME")) places.push_back(*home);
  std::erase_if(places, [](const std::string& place) { return !place.starts_with('/'); });
  return places;
}

std::optional<LaunchFailed> Launcher::PrepareApp(const RankPlan& first) {
  const AppPlan& plan = plan_.apps[first.app];
  // Relative names, also those in PATH, are meant from the app's directory.
  const std::string directory = surroundings_.DirectoryOf(plan);
  if (!directory.empty() && chdir(directory.c_str()) != 0) {
    return LaunchFailed{
        Cause::kNoDirectory, first.rank,
        "cannot enter the working directory '" + directory + "': " + ErrorText(errno)};
  }
  Environment environment = surroundings_.EnvironmentOf(plan);
  const Found found = FindProgram(plan.argv.front(), environment);
  if (found.error != 0) return CannotRun(first.rank, plan.argv.front(), found.error);
  const ProgramKind kind = ExamineProgram(found.path, environment.Get("LD_LIBRARY_PATH"));
  if (plan_.gateway == Gateway::kAlways ||
      (plan_.gateway == Gateway::kIfNeeded && kind.needs_gateway))
    needs_gateway_ = true;
  surroundings_.AdaptTo(kind, environment);
  apps_[first.app] = App{found.path, kind, std::move(environment),
                         plan_.gateway == Gateway::kIfNeeded && RunsContainer(plan.argv)};
  return std::nullopt;
}

Exec Launcher::ExecFor(const RankPlan& rank, const RankStreams& streams,
                       std::span<const EnvironmentEdit> wiring) const {
  const App& app = *apps_[rank.app];
  Exec exec{.program = app.program,
            .is_binary = app.kind.is_binary,
            .argv = plan_.apps[rank.app].argv,
            .stdio = {(streams.input ? streams.stdio[0] : null_).get(), streams.stdio[1].get(),
                      streams.stdio[2].get()},
            .pmi = streams.rank_pmi.get(),
            .controls_terminal = streams.output.interactive};
  exec.argv.front() += rank.name_suffix;
  Environment environment = app.environment;
  if (preloads_shim(app)) surroundings_.PreloadShim(exec.stdio[1], environment);
  environment.Apply(wiring);
  surroundings_.Complete(rank, std::move(environment), exec);
  return exec;
}

std::optional<std::string> Launcher::OpenStreams(const RankPlan& rank, RankStreams& streams) const {
  // The shim has the C library flush each line. Without it only a terminal does, which is slower. A
  // rank that is offered no runtime may be another launcher, which sees to its own.
  const bool lacks_shim =
      !preloads_shim(*apps_[rank.app]) && (plan_.with_shim || plan_.with_pmi_socket);
  return streams.Open(rank, plan_, output_files_,
                      {.no_input = started_.contains(rank.rank),
                       .terminal = lacks_shim || apps_[rank.app]->kind.has_own_stdio});
}

std::optional<LaunchFailed> Launcher::StartAlone(const RankPlan& rank,
                                                 std::span<const EnvironmentEdit> wiring,
                                                 std::vector<RankProcess>& processes) const {
  RankStreams streams;
  if (std::optional<std::string> reason = OpenStreams(rank, streams))
    return LaunchFailed{Cause::kSystem, rank.rank, *reason};
  const ExecResult result = Execute(ExecFor(rank, streams, wiring));
  streams.CloseRanksEnds();
  if (result.error == 0) {
    processes.push_back({rank.rank, result.pid, std::move(streams)});
    return std::nullopt;
  }
  if (result.step != nullptr) {
    return LaunchFailed{Cause::kSystem, rank.rank,
                        std::string("cannot ") + result.step + ": " + ErrorText(result.error)};
  }
  LaunchFailed failure = CannotRun(rank.rank, plan_.apps[rank.app].argv.front(), result.error);
  // The file itself was there a moment ago.
  if (failure.cause == Cause::kNotFound) failure.reason += " (its interpreter is missing)";
  return failure;
}

Launcher::Batch Launcher::Start(std::span<const RankPlan> ranks,
                                std::span<const EnvironmentEdit> wiring) {
  struct Attempt {
    RankStreams streams;
    std::optional<ExecAttempt> exec;
  };
  std::vector<Attempt> attempts(ranks.size());
  const bool together = ranks.size() > 1 && !plan_.stop_on_exec;
  for (size_t i = 0; together && i < ranks.size(); ++i) {
    auto& [streams, exec] = attempts[i];
    if (OpenStreams(ranks[i], streams)) break;
    exec.emplace(ExecFor(ranks[i], streams, wiring));
    streams.CloseRanksEnds();
  }
  // First, since errno is not to be trusted while any is under way.
  std::vector<std::optional<pid_t>> pids;
  pids.reserve(ranks.size());
  for (auto& [streams, exec] : attempts) pids.push_back(exec ? exec->Await() : std::nullopt);

  Batch batch;
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (pids[i]) {
      batch.processes.push_back({ranks[i].rank, *pids[i], std::move(attempts[i].streams)});
    } else if (!batch.failure) {
      attempts[i].streams = {};
      batch.failure = StartAlone(ranks[i], wiring, batch.processes);
    }
    started_.insert(ranks[i].rank);
  }
  return batch;
}

}  // namespace muster::keeper
