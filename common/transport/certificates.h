// X.509 for mutual TLS: making an authority, issuing from it, and loading what was issued.
//
// An authority's directory holds ca.crt and ca.key. A holder's has ca.crt, tls.crt and tls.key,
// which are also the names in a Kubernetes TLS Secret.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <string>
#include <vector>

#include "common/rpc/identity.h"

namespace muster::transport {

// PEM text.
struct Credentials {
  std::string authority;
  std::string certificate;
  std::string key;
  std::string directory;
  rpc::Identity identity;
};

// Neither of these two overwrites a file.
absl::Status CreateAuthority(const std::string& directory, absl::Duration lifetime);

struct CertificateRequest {
  rpc::Identity identity;
  absl::Time expiry;
  // Names or IP addresses for clients that check a server by its address.
  std::vector<std::string> hosts;
};
absl::Status IssueCertificate(const std::string& authority_directory,
                              const CertificateRequest& request, const std::string& directory);

// Of an authority whose key is forgotten at once. Nothing is written.
struct ThrowawayCredentials {
  Credentials controller;
  Credentials agent;
};
absl::StatusOr<ThrowawayCredentials> MakeThrowawayCredentials();

// Checks the certificate as a peer will, because a peer that refuses it cannot say why.
absl::StatusOr<Credentials> LoadCredentials(const std::string& directory);

}  // namespace muster::transport
