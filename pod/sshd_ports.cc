#include "pod/sshd_ports.h"

#include <netinet/in.h>
#include <strings.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "common/base/posix.h"

namespace muster::pod {
namespace {

template <class Address>
Fd ListenOn(int family, const Address& address) {
  Fd listener(socket(family, SOCK_STREAM | SOCK_NONBLOCK, 0));
  const int yes = 1;
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  if (family == AF_INET6) setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &yes, sizeof yes);
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0)
    listener.Reset();
  return listener;
}

}  // namespace

void SshdPorts::NoteOption(int option, const char* value) {
  if (option == 'p') given_.insert(std::atoi(value));
  if (option == 'o') settings_.append(value).append("\n");
  if (option == 'f') file_ = value;
}

std::set<int> SshdPorts::Ports() const {
  if (!given_.empty()) return given_;
  std::string settings = settings_ + ReadSettingsFile(file_).value_or("");
  std::ranges::replace(settings, '=', ' ');
  std::set<int> ports;
  std::istringstream lines(settings);
  for (std::string line; std::getline(lines, line);) {
    std::string keyword;
    int port = 0;
    if (std::istringstream(line) >> keyword >> port && strcasecmp(keyword.c_str(), "Port") == 0)
      ports.insert(port);
  }
  return ports.empty() ? std::set{22} : ports;
}

std::vector<Fd> SshdPorts::Listen() const {
  std::vector<Fd> listeners;
  for (const int port : Ports()) {
    if (port <= 0 || port > UINT16_MAX) continue;
    listeners.push_back(
        ListenOn(AF_INET, sockaddr_in{.sin_family = AF_INET, .sin_port = htons(port)}));
    listeners.push_back(
        ListenOn(AF_INET6, sockaddr_in6{.sin6_family = AF_INET6, .sin6_port = htons(port)}));
  }
  std::erase_if(listeners, [](const Fd& each) { return !each; });
  return listeners;
}

}  // namespace muster::pod
