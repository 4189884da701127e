#include "agent/local/local_server.h"

#include <algorithm>

#include "agent/local/replies.h"
#include "common/base/posix.h"
#include "common/base/unix_socket.h"
#include "common/log.h"
#include "common/text.h"

namespace muster::agent {
namespace {

// A shim says hello as soon as it has connected, and dials again if it is dropped. So these two can
// be tight, and silent connections cannot use up the agent's descriptors.
constexpr absl::Duration kHelloTimeout = absl::Seconds(3);
constexpr size_t kMaxStrangers = 256;

// The part of Hello that is the same in every version.
struct Preamble {
  uint32_t magic = 0;
  uint32_t oldest_version = 0;
  uint32_t newest_version = 0;
  static auto Fields(auto& m) { return std::tie(m.magic, m.oldest_version, m.newest_version); }
};

absl::StatusOr<uint32_t> NegotiateVersion(const Frame& frame) {
  const std::optional<Preamble> preamble = Decode<Preamble>(frame.body);
  if (frame.type != static_cast<uint16_t>(local::Type::kHello) || !preamble ||
      preamble->magic != local::kMagic) {
    return absl::InvalidArgumentError("this is Muster's agent, and that was not its hello");
  }
  const uint32_t version = std::min(preamble->newest_version, local::kNewestVersion);
  if (version < std::max(preamble->oldest_version, local::kOldestVersion)) {
    return absl::UnimplementedError(Cat("the client speaks protocol versions ",
                                        preamble->oldest_version, " to ", preamble->newest_version,
                                        ", and the agent ", local::kOldestVersion, " to ",
                                        local::kNewestVersion));
  }
  return version;
}

}  // namespace

LocalServer::LocalServer(EventLoop& loop, Exchange& exchange, Fd listener, FindJob find_job)
    : loop_(loop),
      exchange_(exchange),
      find_job_(std::move(find_job)),
      acceptor_(loop, std::move(listener),
                {.callers = "ranks",
                 .leaves_reserve = false,
                 .on_connection = std::bind_front(&LocalServer::Accept, this)}) {}

void LocalServer::Accept(Fd socket) {
  const absl::Status silent = absl::DeadlineExceededError("no hello came in time");
  if (strangers_.size() >= kMaxStrangers) Refuse(strangers_.begin()->first, 0, silent);

  const uint64_t id = ++accepted_;
  FrameChannel::Handlers handlers{
      .on_frame =
          [this, id](Frame& frame) {
            if (const absl::Status status = Admit(id, frame); !status.ok()) {
              Refuse(id, frame.tag, status);
            }
          },
      .on_closed =
          [this, id](const absl::Status& status) {
            Refuse(id, 0,
                   status.ok() ? absl::InvalidArgumentError("the hello is cut short") : status);
          }};
  strangers_[id] = {
      .channel = std::make_unique<FrameChannel>(loop_, std::move(socket),
                                                FrameSocket::Options{local::kMaxHelloBytes},
                                                std::move(handlers)),
      .deadline = loop_.After(kHelloTimeout, [this, id, silent] { Refuse(id, 0, silent); })};
}

absl::Status LocalServer::Admit(uint64_t stranger, const Frame& frame) {
  const absl::StatusOr<uint32_t> version = NegotiateVersion(frame);
  if (!version.ok()) return version.status();
  const std::optional<local::Hello> hello = Decode<local::Hello>(frame.body);
  if (!hello) return absl::InvalidArgumentError("the hello is malformed");

  std::unique_ptr<FrameChannel>& channel = strangers_.at(stranger).channel;
  const std::optional<uid_t> user = PeerUser(channel->fd());
  JobHost* host = find_job_(hello->nspace);
  // One answer for all three, so that a stranger learns nothing about other users' jobs.
  if (host == nullptr || !user || !host->Admits(*user, hello->secret)) {
    return absl::PermissionDeniedError("the job, the user or the job's secret is wrong");
  }
  if (!host->data()->here().Contains(hello->rank)) {
    return absl::InvalidArgumentError(Cat("rank ", hello->rank, " is not on this node"));
  }
  const RankOfJob id(host, hello->rank);
  std::unique_ptr<PmixSession>& session = sessions_[id];
  if (session && !session->finalized()) {
    return absl::AlreadyExistsError(
        Cat("rank ", hello->rank, " is connected already, from another process"));
  }
  channel->set_max_body_bytes(local::kMaxBodyBytes);
  session = std::make_unique<PmixSession>(exchange_, *host, hello->rank, std::move(channel),
                                          [this, id] { sessions_.erase(id); });
  strangers_.erase(stranger);
  session->Welcome(frame.tag, *version);
  return absl::OkStatus();
}

void LocalServer::Refuse(uint64_t stranger, uint64_t tag, const absl::Status& status) {
  log::Info("refused a local connection: ", status.message());
  strangers_.at(stranger).channel->Send(ReplyFrame(tag, status));
  strangers_.erase(stranger);
}

void LocalServer::DropJob(const JobHost& host) {
  sessions_.erase(sessions_.lower_bound({&host, 0}), sessions_.upper_bound({&host, kAnyRank}));
}

}  // namespace muster::agent
