// OpenSSL's objects with owners, and reading them from PEM.
#pragma once

#include <absl/status/statusor.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>
#include <set>
#include <string>
#include <vector>

namespace muster::transport {

template <class T, auto release>
using Owned = std::unique_ptr<T, std::integral_constant<decltype(release), release>>;
using Bio = Owned<BIO, BIO_free_all>;
using Certificate = Owned<X509, X509_free>;
using RevocationList = Owned<X509_CRL, X509_CRL_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;

using Chain = std::vector<Certificate>;

template <class Object>
struct Pem {
  std::string text;
  Object object;
};

struct KeyPair {
  X509* certificate() const { return chain.object.front().get(); }

  Pem<Chain> chain;  // The key's own certificate comes first.
  Pem<Key> key;
};

absl::Status OpenSslFailure(std::string_view what);
std::string TextIn(const Bio& memory);

Chain CertificatesIn(std::string_view pem);
// At least one.
absl::StatusOr<Pem<Chain>> ReadChain(const std::string& path);
// `stem` is a path without ".crt" or ".key".
absl::StatusOr<KeyPair> ReadKeyPair(const std::string& stem);

// The lists in the directory's ca.crl, if it has one. Each must be signed by one of `authorities`.
absl::StatusOr<std::vector<RevocationList>> ReadRevocations(const std::string& directory,
                                                            const std::vector<X509*>& authorities);

// A serial number is unique only for its issuer, so a certificate's id has both.
std::string IdOf(const X509* certificate);
std::set<std::string> IdsIn(const std::vector<RevocationList>& lists);

}  // namespace muster::transport
