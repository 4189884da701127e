#include "cli/commands/singleton.h"

#include <absl/strings/numbers.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <array>

#include "agent/keeper/exec.h"
#include "cli/commands/commands.h"
#include "common/base/posix.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

Fd CallSingleton(uint16_t port) {
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  Fd link(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  setsockopt(link.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (connect(link.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    link.Reset();
  return link;
}

// Without its end. Nothing if the peer has gone.
std::optional<std::string> ReadPmiLine(int fd) {
  constexpr size_t kMaxBytes = 128 << 10;
  std::string line;
  for (char next = 0; line.size() < kMaxBytes && read(fd, &next, 1) == 1; line += next) {
    if (next == '\n') return line;
  }
  return std::nullopt;
}

// The program has made up a name for its job before it had one.
std::string WithName(std::string line, const std::string& field) {
  const size_t begin = line.find("kvsname=singinit");
  return begin == std::string::npos ? line
                                    : line.replace(begin, line.find(' ', begin) - begin, field);
}

}  // namespace

std::optional<std::vector<std::string>> WordsForSingleton(std::span<const std::string> words) {
  constexpr size_t kWords = 5;
  if (words.size() < kWords || words.size() > kWords + 1 || words.last(kWords)[0] != "-pmi_args")
    return std::nullopt;
  std::vector<std::string> run =
      spec::Split("--no-service --stdin none --pmi pmi -H localhost:* -n 1", ' ');
  run.insert(run.end(), {OwnProgram(), "singleton-relay", words.last(kWords)[1]});
  return run;
}

void HangUpOnSingleton(const std::vector<std::string>& words) {
  if (uint32_t port = 0; absl::SimpleAtoi(words.back(), &port)) CallSingleton(port);
}

absl::Status RelayForSingleton(uint16_t port) {
  constexpr int kAgent = keeper::kPmiFd;
  const Fd program = CallSingleton(port);
  if (!program)
    return absl::UnavailableError(
        Cat("cannot reach the program on port ", port, ": ", ErrorText(errno)));
  const auto ask = [](int fd, std::string_view line) {
    return WriteAll(fd, line) ? ReadPmiLine(fd).value_or("") : "";
  };
  ask(kAgent, "cmd=init pmi_version=1 pmi_subversion=1\n");
  const std::string answer = ask(kAgent, "cmd=get_my_kvsname\n");
  const size_t begin = answer.find("kvsname=");
  if (begin == std::string::npos || ask(program.get(), "cmd=singinit authtype=none\n").empty())
    return absl::UnavailableError("the program that has called mpiexec does not answer");
  const std::string name = answer.substr(begin, answer.find(' ', begin) - begin);
  WriteAll(program.get(), Cat("cmd=singinit_info versionok=yes stdio=no ", name, "\n"));

  std::array<pollfd, 2> ends = {{{program.get(), POLLIN}, {kAgent, POLLIN}}};
  while (poll(ends.data(), ends.size(), -1) >= 0 || errno == EINTR) {
    const bool from_program = ends[0].revents != 0;
    if (!from_program && ends[1].revents == 0) continue;
    const std::optional<std::string> line = ReadPmiLine(from_program ? program.get() : kAgent);
    if (!line) break;
    from_program ? WriteAll(kAgent, WithName(*line, name) + "\n")
                 : WriteAll(program.get(), *line + "\n");
  }
  return absl::OkStatus();
}

}  // namespace muster::cli
