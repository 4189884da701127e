// The PMI-1 front end for one rank. It does no I/O: the keeper carries the bytes.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "agent/exchange/exchange.h"
#include "agent/local/job_host.h"
#include "agent/local/pmi_wire.h"
#include "common/scheduler.h"

namespace muster::agent {

class PmiSession {
 public:
  // Sends `reply`, which may be empty, and says that the rank's bytes before `answered` are done.
  using Answer = std::function<void(uint64_t answered, std::string_view reply)>;

  PmiSession(Scheduler& scheduler, Exchange& exchange, JobHost& host, Rank rank, Answer answer);
  ~PmiSession() { exchange_.waits().Abandon(client_); }

  // `offset` is the position of `bytes` in all that the rank has written.
  void Receive(uint64_t offset, std::string_view bytes);

 private:
  // The reply without its newline; nothing if Finish is called later.
  using Reply = std::optional<std::string>;

  void ServeRequests();
  Reply Serve(const pmi::Request& request);
  void Finish(const std::string& reply);

  Reply Init(const pmi::Request& request);
  Reply Finalize(const pmi::Request& request);
  Reply Abort(const pmi::Request& request);
  Reply GetMaxes(const pmi::Request& request);
  Reply GetAppnum(const pmi::Request& request);
  Reply GetKvsname(const pmi::Request& request);
  Reply GetUniverseSize(const pmi::Request& request);
  Reply Put(const pmi::Request& request);
  Reply Get(const pmi::Request& request);
  Reply Barrier(const pmi::Request& request);
  Reply Publish(const pmi::Request& request);
  Reply Lookup(const pmi::Request& request);
  Reply Unpublish(const pmi::Request& request);
  Reply Spawn(const pmi::Request& request);

  // Finishes the request with the controller's answer, in a reply named `reply`.
  Reply Ask(const std::string& reply, wire::AskRequest request);
  void FinishLater(const std::string& reply);

  std::optional<std::string> ValueOf(std::string_view key) const;
  JobData& job() const { return *host_.data(); }

  Scheduler& scheduler_;
  Exchange& exchange_;
  JobHost& host_;
  const Rank rank_;
  const ClientId client_;
  Answer answer_;

  std::string unanswered_;
  uint64_t answered_ = 0;     // The offset of `unanswered_`.
  size_t serving_bytes_ = 0;  // The length of the request being served, or 0.
  Subscription resume_;
  local::Spawn spawn_;  // Its blocks so far.
};

}  // namespace muster::agent
