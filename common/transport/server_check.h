// Keeps a call from a server whose certificate is revoked. gRPC asks a call's credentials once it
// has a connection, and sends nothing of the call before they have answered.
#pragma once

#include <grpcpp/security/credentials.h>

#include <memory>
#include <mutex>
#include <string>

#include "common/transport/keyring.h"

namespace muster::transport {

// For one call.
class ServerCheck final : public grpc::CallCredentials,
                          public std::enable_shared_from_this<ServerCheck> {
 public:
  // A call that is turned away ends as UNAVAILABLE, with a message that ends in this.
  static constexpr const char* kRevoked = "its certificate has been revoked";

  explicit ServerCheck(Keyring& keyring) : keyring_(keyring) {}

  // The server's certificates, as PEM. Empty until the call has a connection.
  std::string chain() const;

  bool ApplyToCall(grpc_call* call) override;

 private:
  grpc::SecureCallCredentials* AsSecureCredentials() override { return nullptr; }
  // On any of gRPC's threads.
  bool Admits(const grpc_auth_context* server);

  Keyring& keyring_;
  mutable std::mutex mutex_;
  std::string chain_;
};

}  // namespace muster::transport
