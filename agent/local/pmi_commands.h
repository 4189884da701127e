// What each command of PMI-1 and PMI-2 does, for one rank.
#pragma once

#include "agent/exchange/exchange.h"
#include "agent/local/job_host.h"
#include "agent/local/pmi_wire.h"

namespace muster::agent {

class PmiCommands {
 public:
  struct Call {
    const std::string& operator[](std::string_view name) const { return request[name]; }
    void Succeed(const pmi::Fields& fields = {}) const {
      reply(pmi::Success(request, reply_name, fields));
    }
    void Fail(std::string_view reason) const { reply(pmi::Failure(request, reply_name, reason)); }

    pmi::Request request;
    uint64_t id;  // Grows from each request to the next, and is the same if one is served again.
    std::function<void(const std::string&)> reply;  // Once, now or later. It may be with nothing.
    std::string_view reply_name;
  };

  PmiCommands(Exchange& exchange, JobHost& host, Rank rank)
      : exchange_(exchange), host_(host), rank_(rank), client_(exchange.waits().NewClient()) {}
  ~PmiCommands() { exchange_.waits().Abandon(client_); }

  void Serve(Call call);

 private:
  void Init(const Call& call);
  void FullInit(const Call& call);
  void Finalize(const Call& call);
  void Abort(const Call& call);
  void Describe(const Call& call);
  void Put(const Call& call);
  void Get(const Call& call);
  void GetJobAttribute(const Call& call);
  void PutNodeAttribute(const Call& call);
  void GetNodeAttribute(const Call& call);
  void Barrier(const Call& call);
  void Publish(const Call& call);
  void Lookup(const Call& call);
  void Unpublish(const Call& call);
  void Spawn(const Call& call);

  // Answers the call with what the controller says.
  void Ask(const Call& call, wire::AskRequest request);
  std::optional<std::string> ValueOf(const std::string& key) const;
  std::optional<std::string> NodeAttribute(const std::string& key) const;
  std::optional<RankSet> GroupOf(const std::string& name) const;
  JobData& job() const { return *host_.data(); }

  Exchange& exchange_;
  JobHost& host_;
  const Rank rank_;
  const ClientId client_;
  local::Spawn spawn_;  // Its blocks so far.
  size_t spawn_bytes_ = 0;
};

}  // namespace muster::agent
