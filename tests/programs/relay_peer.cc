// An agent's relay alone, over TLS, which sends what it is told to and says what happens.
//
// Usage: relay_peer HOST CERTIFICATES. A line of input is a text and then the hosts of its route.
// The text "nothing" stands for a message of no kind, and "much" for five million bytes.

#include <unistd.h>

#include <iostream>
#include <sstream>

#include "agent/relay/relay.h"
#include "common/text.h"
#include "common/transport/transport.h"

namespace muster {
namespace {

constexpr uint16_t kPort = 7100;

void Say(const std::string& line) { std::cout << line << '\n' << std::flush; }

void Obey(agent::Relay& relay, const std::string& line) {
  std::istringstream words(line);
  std::string text;
  words >> text;
  agent::Route route;
  for (std::string host; words >> host;) {
    route.emplace_back().set_name(host);
    route.back().set_address(Cat(host, ":", kPort));
  }
  wire::PeerMessage message;
  if (text != "nothing")
    message.mutable_fence_broken()->set_reason(text == "much" ? std::string(5'000'000, 'x') : text);
  const absl::Status taken = relay.Send(route, message, [text](const absl::Status& status) {
    Say(Cat(status.ok() ? "sent " : "failed ", text));
  });
  Say(Cat(taken.ok() ? "took " : "refused ", text));
}

void Tell(const wire::Peer& origin, const wire::PeerMessage& message) {
  const std::string& text = message.fence_broken().reason();
  Say(Cat("got ", text.size() > 99 ? Cat(text.size()) : text, " from ", origin.name()));
}

absl::Status Serve(const std::string& host, const std::string& certificates) {
  const auto credentials = transport::LoadCredentials(certificates);
  if (!credentials.ok()) return credentials.status();
  EventLoop loop;
  transport::Transport transport(loop, {*credentials});
  agent::Relay relay(
      loop, host, [&](const std::string& to) { return transport.Dial(to, rpc::Role::kAgent); },
      {.on_message = Tell, .on_link_lost = [](const std::string& node) { Say("lost " + node); }});
  rpc::Router router;
  relay.AddRoutes(router);
  const auto bound = transport.Listen({.host = host, .port = kPort}, rpc::Role::kAgent, router);
  if (!bound.ok()) return bound.status();
  relay.set_own_address(bound->ToString());

  std::string line;
  const Subscription input = loop.OnReadable(STDIN_FILENO, [&] {
    char sign = 0;
    if (read(STDIN_FILENO, &sign, 1) != 1) return loop.Stop();
    sign == '\n' ? Obey(relay, std::exchange(line, "")) : line.push_back(sign);
  });
  Say("up");
  loop.Run();
  return absl::OkStatus();
}

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 3 ? muster::Serve(argv[1], argv[2])
                : absl::InvalidArgumentError("usage: relay_peer HOST CERTIFICATES");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
