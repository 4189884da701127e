// Observes one job in the caches, has mpijob/plan.h decide, and carries that out.
#pragma once

#include <deque>

#include "operator/kube/cache.h"
#include "operator/kube/client.h"
#include "operator/mpijob/plan.h"

namespace muster::mpijob {

// For one thread.
class Reconciler {
 public:
  Reconciler(kube::Client client, std::deque<kube::Cache>& caches, const Settings& settings)
      : client_(std::move(client)), caches_(caches), settings_(settings) {}

  // `key` is NAMESPACE/NAME. Returns when to look again, even if nothing changes.
  absl::StatusOr<absl::Time> Reconcile(const std::string& key);

 private:
  kube::Cache* CacheOf(const kube::Resource& resource) const;
  Observed Observe(const Job& job, const std::string& key) const;
  absl::Status Perform(const Job& job, Action action);
  absl::Status Create(const kube::Resource& resource, const std::string& space, Json object);
  absl::Status AddPullSecrets(const std::string& space, Json& pod);
  absl::Status Delete(const kube::Resource& resource, const std::string& path, const Json& object);
  absl::Status Write(const kube::Resource& resource, const char* method, const std::string& path,
                     const Json& body);
  absl::Status Publish(const Job& job, const Assessment& assessment);
  void Record(const Job& job, const Event& event, const std::string& occasion);

  kube::Client client_;
  std::deque<kube::Cache>& caches_;
  const Settings& settings_;
};

}  // namespace muster::mpijob
