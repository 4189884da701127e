#include "agent/keeper/gateway_process.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <sstream>

#include "agent/keeper/exec.h"
#include "common/base/posix.h"

namespace muster::keeper {

std::optional<std::string> GatewayProcess::Start(const std::string& program,
                                                 const Environment& environment, const Fd& segment,
                                                 const Fd* listener) {
  std::optional<FdPair> answers = MakePipe();
  std::optional<FdPair> errors = MakePipe();
  const Fd null(open("/dev/null", O_RDONLY | O_CLOEXEC));
  if (!answers || !errors) return "cannot make a pipe: " + ErrorText(errno);
  const Exec exec{.program = program,
                  .is_binary = true,
                  .argv = {program},
                  .environment = environment.Entries(),
                  .stdio = {(listener == nullptr ? null : *listener).get(), answers->second.get(),
                            errors->second.get()},
                  .pmi = segment.get()};
  const ExecResult result = Execute(exec);
  if (result.error != 0) return "cannot run " + program + ": " + ErrorText(result.error);
  pid_ = result.pid;
  deadline_ = Clock::now() + std::chrono::minutes(1);
  answers_ = std::move(answers->first);
  errors_ = std::move(errors->first);
  SetNonBlocking(answers_.get());
  SetNonBlocking(errors_.get());
  return std::nullopt;
}

void GatewayProcess::Drain(Fd& pipe, std::string& text) {
  constexpr size_t kMaxKeptBytes = 64 << 10;
  std::array<char, 4096> block{};
  const ssize_t count = read(pipe.get(), block.data(), block.size());
  if (count == 0) pipe.Reset();
  if (count > 0) text.append(block.data(), count);
  if (text.size() > kMaxKeptBytes) text.erase(0, kMaxKeptBytes / 2);
}

void GatewayProcess::Watch(Poller& poller) {
  if (answers_) poller.OnReadable(answers_.get(), [this] { Drain(answers_, answer_); });
  if (errors_) poller.OnReadable(errors_.get(), [this] { Drain(errors_, said_); });
  if (starting()) poller.WakeAt(deadline_);
}

std::vector<EnvironmentEdit> GatewayProcess::Variables() const {
  std::vector<EnvironmentEdit> edits;
  std::istringstream entries(answer_);
  for (std::string name, value;
       std::getline(entries, name, '=') && std::getline(entries, value, '\0');)
    edits.push_back({.name = name, .value = value});
  return edits;
}

std::string GatewayProcess::NoteExit(int wait_status) {
  pid_ = 0;
  if (errors_) Drain(errors_, said_);
  while (said_.ends_with('\n')) said_.pop_back();
  return "its gateway to OpenPMIx " +
         (WIFSIGNALED(wait_status) ? "was killed by signal " + std::to_string(WTERMSIG(wait_status))
                                   : "has failed") +
         (said_.empty() ? "" : ": " + said_.substr(said_.rfind('\n') + 1));
}

void GatewayProcess::Stop() {
  if (pid_ != 0) kill(std::exchange(pid_, 0), SIGKILL);
}

}  // namespace muster::keeper
