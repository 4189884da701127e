// The Unix socket that ranks connect to, and the handshake that turns a stranger into a rank.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "agent/exchange/exchange.h"
#include "agent/local/frame_channel.h"
#include "agent/local/job_host.h"
#include "agent/local/pmix_session.h"
#include "common/acceptor.h"
#include "common/event_loop.h"

namespace muster::agent {

class LocalServer {
 public:
  // Null for a job that has no ranks here.
  using FindJob = std::function<JobHost*(const std::string& nspace)>;

  LocalServer(EventLoop& loop, Exchange& exchange, Fd listener, FindJob find_job);

  // Begins to accept. Until then ranks wait in the socket's backlog.
  void Start() { acceptor_.Start(); }

  // Closes the connections of a job's ranks.
  void DropJob(const JobHost& host);

 private:
  struct Stranger {
    std::unique_ptr<FrameChannel> channel;
    Subscription deadline;
  };
  using RankOfJob = std::pair<const JobHost*, Rank>;

  void Accept(Fd socket);
  absl::Status Admit(uint64_t stranger, const Frame& frame);
  void Refuse(uint64_t stranger, uint64_t tag, const absl::Status& status);

  EventLoop& loop_;
  Exchange& exchange_;
  FindJob find_job_;
  Acceptor acceptor_;
  std::map<uint64_t, Stranger> strangers_;  // In the order they came.
  uint64_t accepted_ = 0;
  std::map<RankOfJob, std::unique_ptr<PmixSession>> sessions_;
};

}  // namespace muster::agent
