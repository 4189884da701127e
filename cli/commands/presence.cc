#include "cli/commands/presence.h"

#include <absl/time/clock.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>

#include "common/base/unix_socket.h"

namespace muster::cli {

absl::StatusOr<ServiceFiles> LocateService() {
  if (std::optional<ServiceFiles> files = ServiceFiles::Locate()) return *std::move(files);
  return absl::FailedPreconditionError("the service needs a directory: set HOME or MUSTER_HOME");
}

// One that has been killed holds its locks and its socket until its last thread has gone.
bool IsServing(const ServiceFiles& files) {
  if (const std::optional<pid_t> pid = files.RunningProcess(); pid > 0) kill(*pid, SIGCONT);
  const absl::Time deadline = absl::Now() + absl::Seconds(10);
  while (files.RunningProcess() && absl::Now() < deadline) {
    // It speaks first. This is no call, because the process may have to fork afterwards.
    const Fd socket = ConnectUnix(files.address().path);
    pollfd greeting{.fd = socket.get(), .events = POLLIN};
    char byte = 0;
    if (poll(&greeting, 1, socket ? 1000 : 2) == 1 && read(socket.get(), &byte, 1) == 1)
      return true;
  }
  return files.RunningProcess().has_value();
}

bool HasLeftJobs(const ServiceFiles& files) {
  return access(files.address().path.c_str(), F_OK) == 0;
}

void NoteNoJobsLeft(const ServiceFiles& files) {
  for (const std::string& path : {files.address().path, files.command_socket(), files.record()})
    unlink(path.c_str());
}

}  // namespace muster::cli
