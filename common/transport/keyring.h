// A process's credentials as they are now. They are read again when their files change.
#pragma once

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
  // are replaced one by one, are logged and leave the old ones in force. They are tried again each
  // time, since a certificate may have yet to become valid.
  bool Reload();

  // Logs it once a day, when the end is near.
  void WarnOfExpiry(absl::Time now);

  // Whether that goes for any of some certificates, as PEM. Safe for threads.
  bool HasRevoked(std::string_view chain);

 private:
  class Server;

  Credentials credentials_;
  std::string files_read_;
  absl::Status refusal_;  // Of those files.
  absl::Time next_warning_ = absl::InfinitePast();

  std::mutex mutex_;  // For gRPC's threads, of `credentials_` and of what follows.
  std::map<std::string, bool, std::less<>> verdicts_;  // By chain, which is slow to parse.
  bool server_is_behind_ = true;
};

}  // namespace muster::transport
