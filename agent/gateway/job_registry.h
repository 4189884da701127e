// The jobs that OpenPMIx has been told of: the gateway's own, and those that its ranks have met.
#pragma once

#include <map>
#include <mutex>

#include "agent/gateway/open_pmix.h"
#include "agent/keeper/gateway_brief.h"
#include "client-shim/client/session.h"

namespace muster::gateway {

// Safe for threads.
class JobRegistry {
 public:
  // Returns when the job and its ranks on this node are registered.
  JobRegistry(const keeper::GatewayBrief& brief, segment::Reader& segment);

  // Registers another job if that has not been done. `session` asks the agent about it.
  void Introduce(shim::Session& session, const std::string& nspace, Done done);

  // Of a job that has been introduced.
  const JobInfo& Find(const std::string& nspace);

 private:
  struct Known {
    JobInfo info;
    bool registered = false;
    std::vector<Done> waiting;
  };

  void Register(const JobInfo& job, segment::Reader* own_segment, Done done) const;
  void AnswerWaiters(const std::string& nspace, pmix_status_t status);

  const std::string node_;
  std::mutex mutex_;
  std::map<std::string, Known> jobs_;
};

}  // namespace muster::gateway
