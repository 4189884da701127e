#include "common/transport/server_check.h"

#include <grpc/grpc_security.h>
#include <grpc/support/string_util.h>

namespace muster::transport {

std::string ServerCheck::chain() const {
  const std::lock_guard lock(mutex_);
  return chain_;
}

bool ServerCheck::Admits(const grpc_auth_context* server) {
  // At a client's end, the chain includes the server's own certificate.
  grpc_auth_property_iterator found =
      grpc_auth_context_find_properties_by_name(server, GRPC_X509_PEM_CERT_CHAIN_PROPERTY_NAME);
  const grpc_auth_property* property = grpc_auth_property_iterator_next(&found);
  if (property == nullptr) return false;
  const std::lock_guard lock(mutex_);
  chain_.assign(property->value, property->value_length);
  return !keyring_.HasRevoked(chain_);
}

// gRPC's C++ interface to such plugins starts a thread for each core.
bool ServerCheck::ApplyToCall(grpc_call* call) {
  using Held = std::shared_ptr<ServerCheck>;
  const auto answer = [](void* held, grpc_auth_metadata_context context,
                         grpc_credentials_plugin_metadata_cb /*later*/, void* /*with*/,
                         grpc_metadata* /*headers*/, size_t* header_count, grpc_status_code* code,
                         const char** reason) {
    const bool admitted = (*static_cast<Held*>(held))->Admits(context.channel_auth_context);
    *header_count = 0;
    *code = admitted ? GRPC_STATUS_OK : GRPC_STATUS_UNAVAILABLE;
    *reason = admitted ? nullptr : gpr_strdup(kRevoked);
    return 1;  // Answered on the spot.
  };
  grpc_call_credentials* credentials = grpc_metadata_credentials_create_from_plugin(
      {.get_metadata = answer,
       .destroy = [](void* held) { delete static_cast<Held*>(held); },
       .state = new Held(shared_from_this()),
       .type = "muster"},
      GRPC_PRIVACY_AND_INTEGRITY, nullptr);
  const bool applied = grpc_call_set_credentials(call, credentials) == GRPC_CALL_OK;
  grpc_call_credentials_release(credentials);
  return applied;
}

}  // namespace muster::transport
