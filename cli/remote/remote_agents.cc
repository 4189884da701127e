#include "cli/remote/remote_agents.h"

#include <absl/time/clock.h>

#include "cli/remote/remote_start.h"
#include "common/base/hash.h"
#include "common/base/posix.h"
#include "common/check.h"
#include "common/log.h"
#include "common/net/own_addresses.h"

namespace muster::cli {
namespace {

constexpr absl::Duration kLeaveTime = absl::Seconds(15);
// So that it is the controller who decides that a node is lost.
constexpr absl::Duration kKeeperMargin = absl::Seconds(30);

}  // namespace

// The shell of salloc is outside its job, and a service must not outlast the allocation.
bool RemoteOptions::may_run_here() const {
  const bool has_srun =
      allocation && allocation->system == BatchSystem::kSlurm && !allocation->remote_start.empty();
  return !has_srun || (service_id.empty() && !GetEnv("SLURMD_NODENAME").empty());
}

RemoteAgents::RemoteAgents(EventLoop& loop, controller::Controller& controller,
                           RemoteOptions options, std::function<void()> on_over)
    : loop_(loop),
      controller_(controller),
      options_(std::move(options)),
      on_over_(std::move(on_over)),
      on_registered_(
          controller.node_registered().Add(std::bind_front(&RemoteAgents::OnRegistered, this))) {
  if (options_.allocation && !options_.allocation->remote_start.empty() &&
      options_.ssh.command.empty())
    allocated_ = spec::HostIndex(options_.allocation->hosts, &v1::Host::name);
}

RemoteAgents::~RemoteAgents() {
  for (const std::unique_ptr<Login>& login : logins_) login->Dismiss();
  std::set<const Login*> worth_waiting;
  for (const auto& [name, member] : members_) {
    if (member.registered) worth_waiting.insert(member.login);
  }
  const absl::Time deadline = absl::Now() + kLeaveTime;
  for (const std::unique_ptr<Login>& login : logins_) {
    if (worth_waiting.contains(login.get())) login->AwaitEnd(deadline);
  }
}

absl::Status RemoteAgents::Prepare() {
  RaiseDescriptorLimit();
  const absl::StatusOr<std::vector<std::string>> ssh = SshWords(options_.ssh);
  if (!ssh.ok()) return ssh.status();
  const absl::StatusOr<transport::ThrowawayCredentials> made =
      transport::MakeThrowawayCredentials();
  if (!made.ok()) return made.status();
  transport_.emplace(loop_, transport::Security{made->controller});
  const auto bound =
      transport_->Listen({.host = "0.0.0.0"}, rpc::Role::kController, controller_.router());
  if (!bound.ok()) return bound.status();

  config_.set_protocol_version(kDaemonProtocolVersion);
  config_.set_with_devices(options_.detail == agent::Detail::kGpus);
  for (const std::string& address : OwnAddresses()) config_.add_hosts(address);
  config_.set_port(bound->port);
  config_.set_authority(made->agent.authority);
  config_.set_certificate(made->agent.certificate);
  config_.set_key(made->agent.key);
  config_.set_for_service(!options_.service_id.empty());
  config_.set_grace_ms(absl::ToInt64Milliseconds(options_.ssh.node_timeout + kKeeperMargin));
  config_.mutable_ssh()->Assign(ssh->begin(), ssh->end());
  config_.set_program(RemoteProgram());
  return absl::OkStatus();
}

absl::Status RemoteAgents::Start() {
  MUSTER_RETURN_IF_ERROR(Prepare());
  Guests others;
  for (const v1::Host& host : options_.hosts) {
    (IsOwnHost(host) ? own_host_ : others).push_back(Enrol(host));
    awaited_.insert(host.name());
  }
  const Subscription deadline = loop_.After(options_.ssh.timeout, [this] {
    Fail(Unanswered());
    loop_.Stop();
  });
  starting_ = true;
  lifetime_.Post([this, others] {
    Fail(InviteAll(others));
    GoOn();
  });
  loop_.Run();
  starting_ = false;
  return outcome_;
}

absl::Status RemoteAgents::Add(const v1::Host& host) {
  if (members_.contains(host.name())) return absl::OkStatus();
  absl::Status status = Invite({Enrol(host)});
  if (!status.ok()) members_.erase(host.name());
  return status;
}

void RemoteAgents::KillRanks() {
  for (const std::unique_ptr<Login>& login : logins_) login->Dismiss(/*kill_ranks=*/true);
}

wire::RemoteHost RemoteAgents::Enrol(const v1::Host& host) {
  wire::RemoteHost& remote = members_[host.name()].remote;
  *remote.mutable_host() = host;
  if (config_.for_service()) {
    remote.set_run_directory_name(
        Cat("muster-guest-", absl::Hex(StableHash(options_.service_id + host.name()))));
  }
  return remote;
}

bool RemoteAgents::IsStartedHere(const v1::Host& host) const {
  return IsOwnHost(host) && (options_.may_run_here() || !allocated_.Has(host.name()));
}

bool RemoteAgents::IsInAllocation(const v1::Host& host) const {
  return !IsStartedHere(host) && allocated_.Has(host.name());
}

absl::Status RemoteAgents::InviteAll(const Guests& guests) {
  Guests over_ssh;
  Guests allocated;
  for (const wire::RemoteHost& remote : guests)
    (IsInAllocation(remote.host()) ? allocated : over_ssh).push_back(remote);
  const bool in_one_step =
      options_.allocation && options_.allocation->system == BatchSystem::kSlurm;
  for (const Guests& some : CutIntoBranches(allocated, in_one_step ? 1 : allocated.size()))
    MUSTER_RETURN_IF_ERROR(Invite(some));
  for (const Guests& branch : CutIntoBranches(over_ssh, options_.ssh.width))
    MUSTER_RETURN_IF_ERROR(Invite(branch));
  return absl::OkStatus();
}

absl::Status RemoteAgents::Invite(const Guests& guests) {
  const v1::Host& first = guests.front().host();
  const auto failure = [&](const auto& why) {
    return absl::UnavailableError(Cat("cannot start an agent on ", first.name(), ": ", why));
  };
  if (!spec::IsValidHostName(first.name())) return failure("that is not the name of a host");
  wire::RemoteAgentConfig config = config_;
  config.mutable_remote_hosts()->Assign(guests.begin(), guests.end());
  if (IsOwnHost(first) && !address_that_works_.empty()) config.set_hosts(0, address_that_works_);
  // The variable would lead an agent to dial whoever has logged in here.
  Login::Options how{{OwnProgram(), "remote-agent"}, {"SSH_CONNECTION"}};
  if (IsInAllocation(first)) {
    config.set_in_allocation(true);
    how = StartInAllocation(*options_.allocation, config);
  } else if (!IsStartedHere(first)) {
    config.set_width(options_.ssh.width);
    how.command = SshCommandFor(config);
  }
  auto login =
      Login::Start(loop_, std::move(how), config, std::bind_front(&RemoteAgents::OnGone, this));
  if (!login.ok()) return failure(login.status().message());
  for (const wire::RemoteHost& remote : guests) {
    Member& member = members_.at(remote.host().name());
    member.login = login->get();
    member.is_relayed = &remote != guests.data() && !config.in_allocation();
  }
  logins_.push_back(*std::move(login));
  return absl::OkStatus();
}

void RemoteAgents::InviteLater(Member& member) {
  member.next_try = loop_.After(member.backoff.Next(), [this, &member] {
    if (!Invite({member.remote}).ok()) InviteLater(member);
  });
}

void RemoteAgents::OnRegistered(const wire::Peer& node) {
  const auto member = members_.find(node.name());
  if (member == members_.end()) return;
  member->second.registered = member->second.was_registered = true;
  member->second.backoff.Reset();
  if (address_that_works_.empty()) address_that_works_ = OwnAddressToward(node.address());
  awaited_.erase(node.name());
  GoOn();
}

void RemoteAgents::OnGone(const std::string& name, const std::string& said) {
  lifetime_.Post([this] { logins_.remove_if([](const auto& login) { return login->is_over(); }); });
  Member& member = members_.at(name);
  member.login = nullptr;
  member.said = said;
  const bool had_come = std::exchange(member.registered, false);
  // Hosts that cannot log in to each other may still let us in.
  if (!had_come && (member.is_relayed || (IsDroppedLogin(said) && starting_)))
    return InviteLater(member);

  const absl::Status status = absl::UnavailableError(
      Cat(had_come ? "lost the agent on " : "cannot start an agent on ", name, ": ",
          said.empty() ? "its command ended without a word" : said));
  controller_.core().scheduler.NoteHostFailed(name, status);
  const bool is_kept = config_.for_service() && (member.was_registered || options_.resumes);
  if (is_kept && (had_come || !IsInAllocation(member.remote.host()))) {
    InviteLater(member);
  } else {
    members_.erase(name);
    controller_.core().nodes.DeclareLost(name,
                                         Cat("its agent has gone", said.empty() ? "" : ": ", said));
  }
  Fail(status);
  if (is_kept && members_.empty()) on_over_();
  awaited_.erase(name);
  GoOn();
}

// An agent is announced to its peers under the address from which it reaches the controller. So the
// one on this host waits until it is known which of our addresses the others can reach.
void RemoteAgents::GoOn() {
  if (!outcome_.ok()) return;
  if (!own_host_.empty() && (awaited_.size() == 1 || !address_that_works_.empty()))
    Fail(Invite(std::exchange(own_host_, {})));
  if (starting_ && awaited_.empty()) loop_.Stop();
}

absl::Status RemoteAgents::Unanswered() const {
  constexpr size_t kMaxNamed = 8;
  std::string silent;
  size_t count = 0;
  for (const std::string& name : awaited_) {
    const Member& member = members_.at(name);
    const std::string& said = member.login == nullptr ? member.said : member.login->said();
    const bool is_held_back = !own_host_.empty() && own_host_[0].host().name() == name;
    if (is_held_back || ++count > kMaxNamed) continue;
    silent += Cat(count > 1 ? ", " : "", name, said.empty() ? "" : Cat(" (", said, ")"));
  }
  return absl::UnavailableError(
      Cat("no agent answered within ", absl::FormatDuration(options_.ssh.timeout), " from ", silent,
          count > kMaxNamed ? Cat(" and ", count - kMaxNamed, " more") : ""));
}

void RemoteAgents::Fail(const absl::Status& status) {
  if (status.ok()) return;
  if (!starting_ || options_.resumes) return log::Warning(status.message());
  outcome_.Update(status);
  loop_.Stop();
}

}  // namespace muster::cli
