// Between what ranks say and what the controller is asked. PMI's requests take the form of PMIx's
// first, so both reach the controller by one path.
#pragma once

#include <absl/status/statusor.h>

#include <vector>

#include "common/base/dynamic_protocol.h"
#include "common/job_model.h"
#include "muster/internal/v1/ranks.pb.h"

namespace muster::agent {

// `own_node` is what the host "localhost" means.
absl::StatusOr<wire::AskRequest> ToAsk(const local::Spawn& spawn, const std::string& own_node);
wire::AskRequest ToAsk(const local::Publish& publish);
wire::AskRequest ToAsk(const local::Lookup& lookup);
wire::AskRequest ToAsk(const local::Unpublish& unpublish);
wire::AskRequest ToAsk(const local::Notify& notify);
wire::AskRequest ToAsk(const local::SignalRanks& signal);
wire::AskRequest ToAsk(const local::Allocate& allocate);
wire::AskRequest ToAsk(const local::ListJobs& list);

// The payload of the reply to a request of that kind.
std::string PayloadOf(wire::AskRequest::KindCase kind, const wire::AskResponse& response);

local::Event ToLocal(const wire::Event& event);

}  // namespace muster::agent
