// message_costs CERTS
//
// The processor time, of both ends together, that a link between agents takes for a small message,
// for a MiB and for a new connection, over loopback with that certificate of an agent. And that of
// a frame between a rank and its agent. It prints them as settings for simulate_scale.

#include <csignal>
#include <ctime>
#include <thread>

#include "common/base/posix.h"
#include "common/check.h"
#include "common/program/report.h"
#include "common/rpc/daemon_methods.h"
#include "common/text.h"
#include "common/transport/transport.h"

namespace muster::cli {
namespace {

double MicrosecondsEach(int count, const std::function<void()>& work) {
  work();
  const std::clock_t start = std::clock();
  for (int done = 0; done < count; ++done) work();
  return 1e6 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / count;
}

double FrameMicroseconds() {
  FdPair ends = MakeSocketPair().value();
  const auto pass = [](const Fd& end) {
    char byte = 0;
    return read(end.get(), &byte, 1) == 1 && write(end.get(), &byte, 1) == 1;
  };
  const std::jthread echo([&] {
    while (pass(ends.second)) {
    }
  });
  const Fd near = std::move(ends.first);
  WriteAll(near.get(), "x");
  return MicrosecondsEach(20'000, [&] { MUSTER_CHECK(pass(near)); }) / 2;
}

absl::Status Measure(const std::string& certificates) {
  const auto credentials = transport::LoadCredentials(certificates);
  if (!credentials.ok()) return credentials.status();
  EventLoop loop;
  rpc::Router router;
  router.Add(rpc::kLinkPath, rpc::Role::kAgent, [](const std::shared_ptr<rpc::Stream>& stream) {
    stream->Start({.on_message = [stream](std::string bytes) { stream->Send(std::move(bytes)); }});
  });
  transport::Transport transport(loop, {*credentials});
  const auto address = transport.Listen({.host = "127.0.0.1"}, rpc::Role::kAgent, router);
  if (!address.ok()) return address.status();

  std::vector<std::pair<std::unique_ptr<rpc::Channel>, rpc::ScopedStream>> links;
  const auto there_and_back = [&](size_t bytes) {
    links.back().second->Send(std::string(bytes, 'x'));
    loop.Run();
  };
  const double connection = MicrosecondsEach(200, [&] {
    auto& [channel, stream] = links.emplace_back();
    channel = transport.Dial(address->ToString(), rpc::Role::kAgent);
    stream = rpc::ScopedStream(channel->Open(rpc::kLinkPath));
    stream->Start({.on_message = [&](const std::string& /*echo*/) { loop.Stop(); },
                   .on_closed = [](const absl::Status& status) { MUSTER_CHECK(status.ok()); }});
    there_and_back(1);
  });
  const double message = MicrosecondsEach(10'000, [&] { there_and_back(100); }) / 2;
  const double mebibyte = MicrosecondsEach(100, [&] { there_and_back(1 << 20); }) / 2;
  return Print(Cat("message_us=", message, " mebibyte_us=", mebibyte, " connection_us=", connection,
                   " frame_us=", FrameMicroseconds(), "\n"));
}

}  // namespace
}  // namespace muster::cli

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  return argc == 2 ? muster::ExitStatusOf(muster::cli::Measure(argv[1])) : 2;
}
