#include "agent/keeper/launcher.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "common/base/posix.h"

namespace muster::keeper {
namespace {

using Action = EnvironmentEdit::Action;
using Cause = LaunchFailed::Cause;

// Clear of the low numbers that shell scripts redirect, and of the high ones that bash picks.
constexpr int kPmiFd = 31;

// The shepherd holds stdout, stderr and the PMI socket of each rank, and a few of its own.
constexpr rlim_t kDescriptorsPerRank = 3;
constexpr rlim_t kSpareDescriptors = kPmiFd + 1;

constexpr std::string_view kDefaultSearchPath = "/usr/local/bin:/usr/bin:/bin";

// 0, or why `path` cannot be run.
int CheckExecutable(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return errno;
  if (S_ISDIR(status.st_mode)) return EISDIR;
  return access(path.c_str(), X_OK) == 0 ? 0 : errno;
}

bool IsBinary(const std::string& path) {
  std::array<char, 4> magic{};
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return read(file.get(), magic.data(), magic.size()) > 0 &&
         std::string_view(magic.data(), magic.size()) == "\177ELF";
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
    if (error == EACCES && access(path.c_str(), F_OK) == 0) best = {path, error};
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

std::vector<char*> NullTerminated(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// All that the child of vfork needs, since it may not allocate.
struct Exec {
  const char* program;
  bool is_binary;
  const char* working_directory;
  char* const* argv;
  char* const* envp;
  std::array<int, 3> stdio;
  int pmi;
  rlimit descriptor_limit;
  volatile int error = 0;  // Set by the child, which shares our memory until it has called exec.
};

[[noreturn]] void BecomeRank(Exec& exec) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (int fd = 0; fd < 3; ++fd) dup2(exec.stdio[fd], fd);
  dup2(exec.pmi, kPmiFd);
  fcntl(kPmiFd, F_SETFD, 0);  // dup2 leaves the flag alone if the two are the same.
  setrlimit(RLIMIT_NOFILE, &exec.descriptor_limit);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  if (*exec.working_directory == '\0' || chdir(exec.working_directory) == 0) {
    // execvpe gives a script without #! to the shell, but also a binary of another architecture.
    (exec.is_binary ? execve : execvpe)(exec.program, exec.argv, exec.envp);
  }
  exec.error = errno;
  _exit(127);
}

// posix_spawn cannot set the parent-death signal or a limit. Returns -1 with errno set on failure.
pid_t Spawn(Exec& exec) {
  const pid_t pid = vfork();
  if (pid == 0) BecomeRank(exec);
  if (pid < 0 || exec.error == 0) return pid;
  waitpid(pid, nullptr, 0);
  errno = exec.error;
  return -1;
}

Fd NonBlocking(Fd& fd) {
  SetNonBlocking(fd.get());
  return std::move(fd);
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
  return std::nullopt;
}

std::optional<std::string> Launcher::PrepareFiles() {
  const rlim_t needed = plan_.ranks.size() * kDescriptorsPerRank + kSpareDescriptors;
  if (needed > site_.descriptor_limit.rlim_max) {
    return std::to_string(plan_.ranks.size()) + " ranks need " + std::to_string(needed) +
           " file descriptors, but the hard limit (ulimit -Hn) is " +
           std::to_string(site_.descriptor_limit.rlim_max);
  }
  if (access(site_.shim_path.c_str(), R_OK) != 0) {
    return "cannot read Muster's PMIx library " + site_.shim_path + ": " + ErrorText(errno);
  }
  const std::string topology = files_.directory() + "/" + std::string(kTopologyFile);
  if (!WriteNewFile(topology, plan_.topology_xml, 0600)) {
    return "cannot write " + topology + ": " + ErrorText(errno);
  }
  null_.Reset(open("/dev/null", O_RDONLY | O_CLOEXEC));

  // LD_PRELOAD has no way to quote its separators.
  const auto can_preload = [](const std::string& path) {
    return path.find_first_of(" :") == std::string::npos;
  };
  preload_ = site_.shim_path;
  for (const std::string& directory : {files_.directory(), files_.memory_directory()}) {
    if (can_preload(preload_) || directory.empty() || !can_preload(directory)) continue;
    const std::string link = directory + "/libpmix.so.2";
    if (symlink(site_.shim_path.c_str(), link.c_str()) == 0) preload_ = link;
  }
  if (can_preload(preload_)) return std::nullopt;
  return "cannot preload " + site_.shim_path + ": its path has a space or a colon";
}

std::vector<EnvironmentEdit> Launcher::SiteEnvironment(const AppPlan& app) const {
  std::vector<EnvironmentEdit> edits = {
      {Action::kAppend, "LD_PRELOAD", preload_},
      {Action::kSet, "PMI_FD", std::to_string(kPmiFd)},
      {Action::kSet, local::kJobDirectoryVariable, files_.directory()},
  };
  if (!app.working_directory.empty()) edits.push_back({Action::kSet, "PWD", app.working_directory});
  // Open MPI registers its shared-memory files only after it has made them. In a directory of the
  // job's, one that is killed in between is removed all the same.
  if (!files_.memory_directory().empty()) {
    edits.push_back(
        {Action::kDefault, "OMPI_MCA_btl_vader_backing_directory", files_.memory_directory()});
  }
  return edits;
}

std::optional<LaunchFailed> Launcher::PrepareApp(const RankPlan& first) {
  const AppPlan& plan = plan_.apps[first.app];
  // Relative names, also those in PATH, are meant from the app's directory.
  if (!plan.working_directory.empty() && chdir(plan.working_directory.c_str()) != 0) {
    return LaunchFailed{
        Cause::kSystem, first.rank,
        "cannot enter the working directory '" + plan.working_directory + "': " + ErrorText(errno)};
  }
  Environment environment = Environment::OfThisProcess();
  environment.Apply(plan_.environment);
  environment.Apply(plan.environment);
  environment.Apply(SiteEnvironment(plan));
  const Found found = FindProgram(plan.argv.front(), environment);
  if (found.error != 0) return CannotRun(first.rank, plan.argv.front(), found.error);
  apps_[first.app] = App{found.path, IsBinary(found.path), std::move(environment)};
  return std::nullopt;
}

std::variant<RankProcess, LaunchFailed> Launcher::Start(const RankPlan& rank) {
  const AppPlan& plan = plan_.apps[rank.app];
  App& app = *apps_[rank.app];
  std::optional<FdPair> input = rank.takes_stdin ? MakePipe() : FdPair{};
  std::optional<FdPair> output = MakePipe();
  std::optional<FdPair> errors = MakePipe();
  std::optional<FdPair> pmi = MakeSocketPair();
  if (!input || !output || !errors || !pmi) return CannotRun(rank.rank, plan.argv.front(), errno);

  Environment environment = app.environment;
  environment.Apply(rank.environment);
  const std::vector<std::string> entries = environment.Entries();
  const std::vector<char*> envp = NullTerminated(entries);
  const std::vector<char*> argv = NullTerminated(plan.argv);
  Exec exec{.program = app.program.c_str(),
            .is_binary = app.is_binary,
            .working_directory = plan.working_directory.c_str(),
            .argv = argv.data(),
            .envp = envp.data(),
            .stdio = {(rank.takes_stdin ? input->first : null_).get(), output->second.get(),
                      errors->second.get()},
            .pmi = pmi->second.get(),
            .descriptor_limit = site_.descriptor_limit};
  const pid_t pid = Spawn(exec);
  if (pid < 0) {
    LaunchFailed failure = CannotRun(rank.rank, plan.argv.front(), errno);
    // The file itself was there a moment ago.
    if (failure.cause == Cause::kNotFound) failure.reason += " (its interpreter is missing)";
    return failure;
  }
  return RankProcess{.pid = pid,
                     .input = rank.takes_stdin ? NonBlocking(input->second) : Fd(),
                     .output = NonBlocking(output->first),
                     .errors = NonBlocking(errors->first),
                     .pmi = NonBlocking(pmi->first)};
}

}  // namespace muster::keeper
