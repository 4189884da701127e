#include "cli/ssh/fleet.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <filesystem>

#include "agent/keeper/environment.h"
#include "agent/keeper/exec.h"
#include "cli/ssh/addresses.h"
#include "common/base/codec.h"
#include "common/base/hash.h"
#include "common/base/posix.h"
#include "common/check.h"
#include "common/log.h"
#include "common/spec/hosts.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

// Each ssh computes a key exchange, and a shared file system serves each agent's program.
constexpr size_t kMaxStartingAtOnce = 128;
constexpr absl::Duration kLeaveTime = absl::Seconds(15);
constexpr size_t kMaxSaidBytes = 1024;
constexpr int kAliveIntervalSeconds = 30;
// So that it is the controller who decides that a node is lost.
constexpr absl::Duration kKeeperMargin = absl::Seconds(30);

bool IsOwnHost(const v1::Host& host) { return spec::MayBeSameHost(host.name(), DefaultNodeName()); }

// ssh gives its words to a shell.
std::string Quoted(const std::string& word) {
  const auto is_plain = [](char sign) {
    return absl::ascii_isalnum(sign) || std::strchr("/._-+", sign) != nullptr;
  };
  return std::ranges::all_of(word, is_plain)
             ? word
             : Cat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

}  // namespace

std::vector<v1::Host> HostsNamedIn(const v1::JobSpec& spec) {
  const v1::Placement& placement = spec.placement();
  std::vector<v1::Host> hosts(placement.hosts().begin(), placement.hosts().end());
  if (hosts.empty()) {
    for (const v1::Placement::Seat& seat : placement.seats())
      hosts.emplace_back().set_name(seat.host());
  }
  for (const v1::App& app : spec.apps()) {
    if (hosts.empty() && !app.added_hosts().empty())
      hosts.emplace_back().set_name(DefaultNodeName());
    hosts.insert(hosts.end(), app.added_hosts().begin(), app.added_hosts().end());
  }
  const spec::HostIndex excluded(placement.excluded_hosts());
  std::erase_if(hosts, [&](const v1::Host& host) { return excluded.Has(host.name()); });
  return hosts;
}

std::vector<v1::Host> MergeHosts(const std::vector<v1::Host>& list) {
  std::vector<v1::Host> merged;
  std::map<std::string, size_t> positions;
  for (const v1::Host& host : list) {
    if (!spec::IsHostName(host.name())) continue;
    const auto [at, is_new] =
        positions.try_emplace(IsOwnHost(host) ? "" : spec::Lower(host.name()), merged.size());
    v1::Host& sum = is_new ? merged.emplace_back(host) : merged[at->second];
    const uint64_t slots = is_new ? host.slots()
                           : sum.slots() == 0 || host.slots() == 0
                               ? 0
                               : uint64_t{sum.slots()} + host.slots();
    sum.set_slots(std::min<uint64_t>(slots, controller::kMaxRanksPerNode));
  }
  return merged;
}

Fleet::Fleet(EventLoop& loop, controller::Controller& controller, FleetOptions options)
    : loop_(loop),
      controller_(controller),
      options_(std::move(options)),
      on_registered_(
          controller.node_registered().Add(std::bind_front(&Fleet::OnRegistered, this))) {}

Fleet::~Fleet() {
  for (auto& [name, member] : members_) member.lifeline.Reset();
  const absl::Time deadline = absl::Now() + kLeaveTime;
  for (auto& [name, member] : members_) {
    while (member.registered && absl::Now() < deadline && member.pid != 0) {
      if (waitpid(member.pid, nullptr, WNOHANG) != 0) member.pid = 0;
      if (member.pid != 0) absl::SleepFor(absl::Milliseconds(1));
    }
    if (member.pid == 0) continue;
    kill(-member.pid, SIGKILL);
    waitpid(member.pid, nullptr, 0);
  }
}

absl::Status Fleet::Start() {
  RaiseDescriptorLimit();
  const absl::StatusOr<transport::ThrowawayCredentials> made =
      transport::MakeThrowawayCredentials();
  if (!made.ok()) return made.status();
  transport_.emplace(loop_, transport::Security{made->controller});
  const auto bound =
      transport_->Listen({.host = "0.0.0.0"}, rpc::Role::kController, controller_.router());
  if (!bound.ok()) return bound.status();

  invitation_.set_protocol_version(kDaemonProtocolVersion);
  invitation_.set_with_devices(options_.detail == agent::Detail::kDevices);
  for (const std::string& address : OwnAddresses()) invitation_.add_hosts(address);
  invitation_.set_port(bound->port);
  invitation_.set_authority(made->agent.authority);
  invitation_.set_certificate(made->agent.certificate);
  invitation_.set_key(made->agent.key);
  invitation_.set_for_service(!options_.service_id.empty());
  invitation_.set_grace_ms(absl::ToInt64Milliseconds(options_.ssh.node_timeout + kKeeperMargin));

  waiting_.assign(options_.hosts.begin(), options_.hosts.end());
  std::stable_partition(waiting_.begin(), waiting_.end(), std::not_fn(IsOwnHost));
  const Subscription deadline = loop_.After(options_.ssh.timeout, [this] {
    Fail(Unanswered());
    loop_.Stop();
  });
  starting_ = true;
  loop_.Post([this] { InviteMore(); });
  loop_.Run();
  starting_ = false;
  return outcome_;
}

absl::Status Fleet::Add(const v1::Host& host) {
  return members_.contains(host.name()) ? absl::OkStatus() : Invite(host);
}

// An agent is announced to its peers under the address from which it reaches the controller. So the
// one on this host waits until it is known which of our addresses the others can reach.
void Fleet::InviteMore() {
  for (; !waiting_.empty() && unregistered_ < kMaxStartingAtOnce; waiting_.pop_front()) {
    if (IsOwnHost(waiting_.front()) && unregistered_ > 0 && address_that_works_.empty()) return;
    if (const absl::Status status = Invite(waiting_.front()); !status.ok()) return Fail(status);
  }
  if (starting_ && waiting_.empty() && unregistered_ == 0) loop_.Stop();
}

absl::StatusOr<std::vector<std::string>> Fleet::CommandFor(const v1::Host& host) const {
  if (IsOwnHost(host)) return std::vector<std::string>{OwnProgram(), "guest-agent"};
  if (!rpc::IsValidName(host.name()) || host.name().starts_with('-'))
    return spec::Invalid("that is not the name of a host");
  const SshFlags& ssh = options_.ssh;
  absl::StatusOr<std::vector<std::string>> words =
      spec::SplitCommand(Cat(ssh.command.empty() ? "ssh" : ssh.command, " ", ssh.arguments));
  if (!words.ok() || words->empty()) return spec::Invalid("'", ssh.command, "' is not a command");
  // Many hosts cannot ask for a password at once. The user's own options come first, and so win.
  if (std::filesystem::path(words->front()).filename() == "ssh") {
    const int64_t probes = absl::ToInt64Seconds(ssh.node_timeout) / kAliveIntervalSeconds + 2;
    words->insert(words->end(), {"-T", "-x", "-o", "BatchMode=yes", "-o",
                                 Cat("ServerAliveInterval=", kAliveIntervalSeconds), "-o",
                                 Cat("ServerAliveCountMax=", probes)});
  }
  if (!host.user().empty()) words->insert(words->end(), {"-l", host.user()});
  if (host.port() != 0) words->insert(words->end(), {"-p", Cat(host.port())});
  const std::string named(GetEnv("MUSTER_REMOTE_PROGRAM"));
  words->insert(words->end(),
                {host.name(), Quoted(named.empty() ? OwnProgram() : named), "guest-agent"});
  return words;
}

absl::Status Fleet::Invite(const v1::Host& host) {
  const auto failure = [&](const auto&... why) {
    return absl::UnavailableError(Cat("cannot start an agent on ", host.name(), ": ", why...));
  };
  const absl::StatusOr<std::vector<std::string>> command = CommandFor(host);
  if (!command.ok()) return failure(command.status().message());
  std::optional<FdPair> input = MakePipe();
  std::optional<FdPair> errors = MakePipe();
  if (!input || !errors) return failure(ErrorText(errno));

  wire::Invitation invitation = invitation_;
  invitation.set_name(host.name());
  invitation.set_slots(host.slots());
  if (invitation.for_service()) {
    invitation.set_run_directory_name(
        Cat("muster-guest-", absl::Hex(StableHash(options_.service_id + host.name()))));
  }
  if (IsOwnHost(host) && !address_that_works_.empty()) invitation.set_hosts(0, address_that_works_);
  WriteAll(input->second.get(), Encode(invitation.SerializeAsString()));

  keeper::Environment environment = keeper::Environment::OfThisProcess();
  // It would lead the agent on this host to dial whoever has logged in here.
  environment.Apply({.action = keeper::EnvironmentEdit::Action::kUnset, .name = "SSH_CONNECTION"});
  keeper::Exec exec{.program = command->front(),
                    .argv = *command,
                    .environment = environment.Entries(),
                    .stdio = {input->first.get(), errors->second.get(), errors->second.get()}};
  const keeper::ExecResult started = keeper::Execute(exec);
  if (started.error != 0)
    return failure("cannot run ", exec.program, ": ", ErrorText(started.error));

  ++unregistered_;
  Member& member = members_[host.name()] = {host, started.pid, std::move(input->second),
                                            std::move(errors->first)};
  member.reading =
      loop_.OnReadable(member.errors.get(), [this, name = host.name()] { OnErrors(name); });
  return absl::OkStatus();
}

void Fleet::OnRegistered(const wire::Peer& node) {
  const auto member = members_.find(node.name());
  if (member == members_.end() || std::exchange(member->second.registered, true)) return;
  --unregistered_;
  retries_[node.name()].backoff.Reset();
  if (address_that_works_.empty()) address_that_works_ = OwnAddressToward(node.address());
  InviteMore();
}

void Fleet::OnErrors(const std::string& name) {
  Member& member = members_.at(name);
  std::array<char, kMaxSaidBytes> buffer{};
  const ssize_t count = read(member.errors.get(), buffer.data(), buffer.size());
  if (count > 0) {
    member.said.append(buffer.data(), count);
    member.said.erase(0, member.said.size() - std::min(member.said.size(), kMaxSaidBytes));
    return;
  }
  const std::string said =
      absl::StrReplaceAll(spec::Trim(member.said), {{"\r\n", "; "}, {"\n", "; "}});
  const absl::Status status = absl::UnavailableError(
      Cat(member.registered ? "lost the agent on " : "cannot start an agent on ", name, ": ",
          said.empty() ? "its command ended without a word" : said));
  if (!member.registered) --unregistered_;
  kill(-member.pid, SIGKILL);
  waitpid(member.pid, nullptr, 0);
  controller_.core().queue.NoteHostFailed(name, status);
  const v1::Host host = member.host;
  members_.erase(host.name());
  if (!invitation_.for_service()) {
    controller_.core().nodes.DeclareLost(
        host.name(), Cat("its agent has gone", said.empty() ? "" : Cat(": ", said)));
  } else if (options_.resumes || retries_.contains(host.name())) {
    InviteLater(host);
  }
  Fail(status);
  InviteMore();
}

void Fleet::InviteLater(const v1::Host& host) {
  Retry& retry = retries_[host.name()];
  retry.timer = loop_.After(retry.backoff.Next(), [this, host] {
    if (!Add(host).ok()) InviteLater(host);
  });
}

void Fleet::KillRanks() {
  for (const auto& [name, member] : members_) WriteAll(member.lifeline.get(), "x");
}

absl::Status Fleet::Unanswered() const {
  constexpr size_t kMaxNamed = 8;
  std::string silent;
  size_t count = 0;
  for (const auto& [name, member] : members_) {
    if (member.registered || ++count > kMaxNamed) continue;
    const std::string said = spec::Trim(member.said);
    silent += Cat(count > 1 ? ", " : "", name,
                  said.empty() ? "" : Cat(" (", said.substr(said.rfind('\n') + 1), ")"));
  }
  return absl::UnavailableError(
      Cat("no agent answered within ", absl::FormatDuration(options_.ssh.timeout), " from ", silent,
          count > kMaxNamed ? Cat(" and ", count - kMaxNamed, " more") : ""));
}

void Fleet::Fail(const absl::Status& status) {
  if (!starting_ || options_.resumes) return log::Warning(status.message());
  outcome_.Update(status);
  loop_.Stop();
}

}  // namespace muster::cli
