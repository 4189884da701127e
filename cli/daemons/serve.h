// Opening a daemon's address.
#pragma once

#include "common/transport/transport.h"

namespace muster::cli {

// As Transport::Listen, and tells the log.
absl::StatusOr<rpc::Address> Serve(transport::Transport& transport,
                                   const transport::Security& security, const rpc::Address& address,
                                   rpc::Role role, const rpc::Router& router);

}  // namespace muster::cli
