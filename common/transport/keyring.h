// A process's credentials as they are now. They are read again when their files change.
#pragma once

#include <grpcpp/security/auth_context.h>
#include <grpcpp/security/server_credentials.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "common/transport/certificates.h"

namespace muster::transport {

class Keyring {
 public:
  explicit Keyring(Credentials credentials) : credentials_(std::move(credentials)) {}

  const Credentials& credentials() const { return credentials_; }

  // Each handshake uses the credentials of its moment. The keyring must outlive the server.
  std::shared_ptr<grpc::ServerCredentials> ForServer();

  // Returns whether there are new ones. Files that are not valid together, as they are while they
  // are replaced one by one, are logged and leave the old ones in force.
  bool Reload();

  bool HasRevoked(const grpc::AuthContext& peer);

 private:
  class Server;

  Credentials credentials_;
  std::string files_read_;
  std::map<std::string, bool, std::less<>> verdicts_;  // By certificate, which is slow to parse.

  std::mutex mutex_;  // For gRPC's threads, of `credentials_` and of this.
  bool server_is_behind_ = true;
};

}  // namespace muster::transport
