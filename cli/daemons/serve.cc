#include "cli/daemons/serve.h"

#include "common/log.h"

namespace muster::cli {

absl::StatusOr<rpc::Address> Serve(transport::Transport& transport,
                                   const transport::Security& security, const rpc::Address& address,
                                   rpc::Role role, const rpc::Router& router) {
  absl::StatusOr<rpc::Address> bound = transport.Listen(address, role, router);
  if (!bound.ok()) return bound;
  log::Info(rpc::RoleName(role), " listening on ", bound->ToString());
  if (!address.is_unix() && !security.credentials)
    log::Warning("without TLS, anyone who can reach ", bound->ToString(), " can act as this user");
  return bound;
}

}  // namespace muster::cli
