// X.509 for mutual TLS: making an authority, issuing from it, and loading what was issued.
//
// An authority's directory holds ca.crt and ca.key. A holder's has ca.crt, tls.crt and tls.key,
// which are also the names in a Kubernetes TLS Secret. In tls.crt, the certificates of intermediate
// authorities follow the holder's own.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <set>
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
  std::set<std::string> revoked;  // From ca.crl, if there is one.
  bool is_ours = true;            // Otherwise it is for another service, and names no role.
  absl::Time expiry = absl::InfiniteFuture();  // The first in the chain, up to ca.crt.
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

// Adds a certificate that the authority has issued to its ca.crl.
absl::Status RevokeCertificate(const std::string& authority_directory, const std::string& path);

// Of some certificates, as PEM.
bool IsAnyRevoked(std::string_view chain, const std::set<std::string>& revoked);
absl::Time FirstExpiryIn(std::string_view chain);

// Of an authority whose key is forgotten at once. Nothing is written.
struct ThrowawayCredentials {
  Credentials controller;
  Credentials agent;
};
absl::StatusOr<ThrowawayCredentials> MakeThrowawayCredentials();

// Checks the certificate as a peer will, because a peer that refuses it cannot say why.
absl::StatusOr<Credentials> LoadCredentials(const std::string& directory, bool is_ours = true);

}  // namespace muster::transport
