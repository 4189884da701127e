// muster-gateway. A shepherd starts it, as agent/keeper/gateway_brief.h says, and kills it.

#include <sys/stat.h>

#include <csignal>

#include "agent/gateway/gateway.h"
#include "agent/gateway/open_pmix.h"
#include "agent/gateway/proxy.h"
#include "agent/keeper/exec.h"
#include "common/base/codec.h"
#include "common/base/local_protocol.h"
#include "common/base/posix.h"
#include "common/base/thread_stacks.h"

namespace muster::gateway {
namespace {

[[noreturn]] void Main() {
  std::signal(SIGPIPE, SIG_IGN);
  KeepThreadsSmall();
  RaiseDescriptorLimit();
  const std::string path = std::string(GetEnv(local::kJobDirectoryVariable))
                               .append("/")
                               .append(keeper::kGatewayBriefFile);
  const auto brief = Decode<keeper::GatewayBrief>(ReadFile(path).value_or(""));
  std::optional<segment::Reader> segment = segment::Reader::Map(keeper::kPmiFd);
  if (!brief || !segment) Die("this program is started by muster");
  close(keeper::kPmiFd);

  // The library may print too, and that must not be taken for the answer.
  Fd answer = Duplicate(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  uint16_t port = 0;
  for (const std::string& variable : Serve(*brief, *segment)) {
    WriteAll(answer.get(), {variable.c_str(), variable.size() + 1});
    if (variable.starts_with("PMIX_SERVER_URI3="))
      port = std::atoi(&variable[variable.rfind(':') + 1]);
  }
  answer.Reset();
  if (struct stat input{}; fstat(STDIN_FILENO, &input) == 0 && S_ISSOCK(input.st_mode))
    ServeStandbyPort(keeper::StandbyPort(Duplicate(STDIN_FILENO)), port);
  while (true) pause();
}

}  // namespace
}  // namespace muster::gateway

int main() { muster::gateway::Main(); }
