#include "cli/remote/login.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "agent/keeper/environment.h"
#include "agent/keeper/exec.h"
#include "common/base/codec.h"
#include "common/base/posix.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

constexpr size_t kMaxSaidBytes = 1024;
constexpr std::string_view kNotice = "muster: no agent on ";
// As in "srun: error: n2: task 1: Killed".
constexpr std::string_view kSrunNotice = "srun: error: ";

absl::Status SystemFailure(std::string_view what) {
  return absl::UnavailableError(Cat(what, ": ", ErrorText(errno)));
}

}  // namespace

std::string QuotedForShell(const std::string& word) {
  const auto is_plain = [](char sign) {
    return absl::ascii_isalnum(sign) || std::strchr("/._-+", sign) != nullptr;
  };
  return std::ranges::all_of(word, is_plain)
             ? word
             : Cat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

std::vector<std::string> SshCommandFor(const wire::RemoteAgentConfig& config) {
  const v1::Host& host = config.remote_hosts(0).host();
  std::vector<std::string> words(config.ssh().begin(), config.ssh().end());
  if (!host.user().empty()) words.insert(words.end(), {"-l", host.user()});
  if (host.port() != 0) words.insert(words.end(), {"-p", Cat(host.port())});
  words.insert(words.end(), {host.name(), QuotedForShell(config.program()), "remote-agent"});
  return words;
}

std::vector<std::vector<wire::RemoteHost>> CutIntoBranches(std::span<const wire::RemoteHost> guests,
                                                           size_t width) {
  std::vector<std::vector<wire::RemoteHost>> branches(std::min(guests.size(), width));
  for (size_t index = 0; index < guests.size(); ++index)
    branches[index * branches.size() / guests.size()].push_back(guests[index]);
  return branches;
}

absl::StatusOr<std::unique_ptr<Login>> Login::Start(EventLoop& loop, Options options,
                                                    const wire::RemoteAgentConfig& config,
                                                    OnGone on_gone) {
  std::unique_ptr<Login> login(new Login(std::move(on_gone)));
  std::optional<FdPair> input = MakePipe();
  std::optional<FdPair> errors = MakePipe();
  if (!input || !errors) return SystemFailure("cannot make a pipe");
  const std::string bytes = Encode(config.SerializeAsString());
  if (options.invites_by_file) {
    login->file_ = Cat(GetEnv("HOME"), "/.muster-config-", RandomHex(8));
    if (!WriteNewFile(login->file_, bytes, 0600))
      return SystemFailure("cannot write " + login->file_);
    options.command.push_back(login->file_);
  } else if (fcntl(input->second.get(), F_SETPIPE_SZ, bytes.size() + 1) < 0 ||
             !WriteAll(input->second.get(), bytes)) {
    return SystemFailure("the list of hosts does not fit in a pipe");
  }

  keeper::Environment environment = keeper::Environment::OfThisProcess();
  for (const std::string& prefix : options.unset)
    environment.Apply({.action = keeper::EnvironmentEdit::Action::kUnsetPrefix, .name = prefix});
  const keeper::Exec exec{.program = options.command.front(),
                          .argv = options.command,
                          .environment = environment.Entries(),
                          .stdio = {input->first.get(), errors->second.get(), errors->second.get()},
                          .outlives_parent = options.outlives_caller};
  const keeper::ExecResult started = keeper::Execute(exec);
  if (started.error != 0)
    return absl::UnavailableError(Cat("cannot run ", exec.program, ": ", ErrorText(started.error)));

  for (const wire::RemoteHost& remote : config.remote_hosts())
    login->hosts_.insert(remote.host().name());
  login->pid_ = started.pid;
  login->lifeline_ = std::move(input->second);
  login->errors_ = std::move(errors->first);
  login->reading_ = loop.OnReadable(login->errors_.get(), [self = login.get()] { self->Read(); });
  return login;
}

Login::~Login() {
  if (!file_.empty()) unlink(file_.c_str());
  if (pid_ == 0) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::string Login::NoticeOf(const std::string& host, const std::string& said) {
  return Cat(kNotice, host, ": ", said, "\n");
}

void Login::Dismiss(bool kill_ranks) {
  if (kill_ranks) WriteAll(lifeline_.get(), "x");
  lifeline_.Reset();
}

void Login::AwaitEnd(absl::Time deadline) {
  // An agent that has no stdin ends only after this process.
  while (pid_ != 0 && file_.empty() && absl::Now() < deadline) {
    if (waitpid(pid_, nullptr, WNOHANG) != 0) pid_ = 0;
    if (pid_ != 0) absl::SleepFor(absl::Milliseconds(1));
  }
}

void Login::Read() {
  std::array<char, kMaxSaidBytes> buffer{};
  const ssize_t count = read(errors_.get(), buffer.data(), buffer.size());
  std::vector<std::string> lines =
      spec::Split(unfinished_.append(buffer.data(), std::max<ssize_t>(count, 0)), '\n');
  unfinished_ = count > 0 ? lines.back().substr(0, 2 * kMaxSaidBytes) : "";
  if (count > 0) lines.pop_back();
  for (const std::string& line : lines) Hear(spec::Trim(line));
  if (count > 0) return;
  reading_.reset();
  while (!hosts_.empty()) NoteGone(std::string(*hosts_.begin()), said_);
}

void Login::Hear(const std::string& line) {
  const auto host_after = [&](std::string_view lead) {
    return line.starts_with(lead)
               ? line.substr(lead.size(), line.find(": ", lead.size()) - lead.size())
               : "";
  };
  if (const std::string host = host_after(kNotice); !host.empty())
    return NoteGone(host, line.substr(std::min(line.size(), kNotice.size() + host.size() + 2)));
  if (line.empty()) return;
  said_ += Cat(said_.empty() ? "" : "; ", line);
  said_.erase(0, said_.size() - std::min(said_.size(), kMaxSaidBytes));
  if (line.find(": task ") != std::string::npos) NoteGone(host_after(kSrunNotice), said_);
}

void Login::NoteGone(const std::string& host, const std::string& said) {
  if (hosts_.erase(host) > 0) on_gone_(host, said);
}

}  // namespace muster::cli
