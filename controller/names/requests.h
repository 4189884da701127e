// What the data server accepts from whom, whatever it holds.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/base/ids.h"
#include "common/job_model.h"
#include "muster/internal/v1/records.pb.h"

namespace muster::controller {

// Who publishes or looks up. It comes from the connection and the job, never from the request.
struct Party {
  std::string user;
  // The rest is empty for a tool.
  JobId job{};
  Rank rank = 0;
  JobId root{};
  std::string nspace;
  std::string node;
};

inline bool IsTool(const Party& party) { return party.job == JobId{}; }

absl::Status Check(const Party& party, const v1::LookupRequest& request);
absl::Status Check(const Party& party, const v1::UnpublishRequest& request);
// At least one, if the request is acceptable.
absl::StatusOr<std::vector<wire::NameRecord>> RecordsOf(const Party& party,
                                                        const v1::PublishRequest& request);

}  // namespace muster::controller
