#include "common/transport/certificates.h"

#include <algorithm>
#include <array>

#include "common/text.h"
#include "common/transport/x509.h"

namespace muster::transport {
namespace {

absl::Time ExpiryOf(const X509* certificate) {
  tm end{};
  ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &end);
  return absl::FromTM(end, absl::UTCTimeZone());
}

// OpenSSL trusts only a root, unless a certificate is marked otherwise. This marks each whose
// issuer is not among them, and returns them all as PEM for gRPC.
std::string MarkAnchors(const Chain& authorities) {
  const Bio text(BIO_new(BIO_s_mem()));
  for (const Certificate& each : authorities) {
    const auto issued_it = [&](const Certificate& other) {
      return X509_check_issued(other.get(), each.get()) == X509_V_OK;
    };
    if (std::ranges::none_of(authorities, issued_it))
      X509_add1_trust_object(each.get(), OBJ_nid2obj(NID_anyExtendedKeyUsage));
    PEM_write_bio_X509_AUX(text.get(), each.get());
  }
  return TextIn(text);
}

// Returns the path from the first of `own` to one of `authorities`, which those two still own.
absl::StatusOr<std::vector<X509*>> Verify(const Chain& own, const Chain& authorities,
                                          const std::string& directory) {
  const Owned<X509_STORE, X509_STORE_free> trusted(X509_STORE_new());
  const auto free_stack = [](STACK_OF(X509) * stack) { sk_X509_free(stack); };
  const std::unique_ptr<STACK_OF(X509), decltype(free_stack)> sent(sk_X509_new_null());
  const Owned<X509_STORE_CTX, X509_STORE_CTX_free> check(X509_STORE_CTX_new());
  for (const Certificate& each : authorities) X509_STORE_add_cert(trusted.get(), each.get());
  for (const Certificate& each : own) sk_X509_push(sent.get(), each.get());
  if (X509_STORE_CTX_init(check.get(), trusted.get(), own.front().get(), sent.get()) != 1)
    return OpenSslFailure(Cat("check ", directory, "/tls.crt"));
  if (X509_verify_cert(check.get()) != 1) {
    const int error = X509_STORE_CTX_get_error(check.get());
    const bool foreign = error == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
                         error == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN;
    const bool of_issuer = X509_STORE_CTX_get_error_depth(check.get()) > 0;
    return absl::UnauthenticatedError(Cat(
        directory, "/tls.crt is not valid: ",
        foreign
            ? "it was issued by another CA than ca.crt, or lacks an intermediate CA's certificate"
            : Cat(of_issuer ? "a CA in its chain is not: " : "",
                  X509_verify_cert_error_string(error))));
  }
  const STACK_OF(X509)* found = X509_STORE_CTX_get0_chain(check.get());
  std::vector<X509*> path(sk_X509_num(found));
  for (size_t index = 0; index < path.size(); ++index) path[index] = sk_X509_value(found, index);
  return path;
}

}  // namespace

bool IsAnyRevoked(std::string_view chain, const std::set<std::string>& revoked) {
  return std::ranges::any_of(CertificatesIn(chain), [&](const Certificate& each) {
    return revoked.contains(IdOf(each.get()));
  });
}

absl::Time FirstExpiryIn(std::string_view chain) {
  absl::Time first = absl::InfiniteFuture();
  for (const Certificate& each : CertificatesIn(chain))
    first = std::min(first, ExpiryOf(each.get()));
  return first;
}

absl::StatusOr<Credentials> LoadCredentials(const std::string& directory, bool is_ours) {
  const absl::StatusOr<Pem<Chain>> authorities = ReadChain(directory + "/ca.crt");
  if (!authorities.ok()) return authorities.status();
  const absl::StatusOr<KeyPair> own = ReadKeyPair(directory + "/tls");
  if (!own.ok()) return own.status();
  std::string anchors = MarkAnchors(authorities->object);
  const auto path = Verify(own->chain.object, authorities->object, directory);
  if (!path.ok()) return path.status();

  std::vector<X509*> signers(path->begin() + 1, path->end());
  for (const Certificate& each : authorities->object) signers.push_back(each.get());
  const auto revocations = ReadRevocations(directory, signers);
  if (!revocations.ok()) return revocations.status();

  std::array<char, 256> name{};
  X509_NAME_get_text_by_NID(X509_get_subject_name(own->certificate()), NID_commonName, name.data(),
                            name.size());
  const std::optional<rpc::Identity> identity = rpc::Identity::FromCommonName(name.data());
  if (!identity && is_ours) {
    return absl::UnauthenticatedError(
        Cat(directory, "/tls.crt has the common name '", name.data(), "', which names no role"));
  }
  return Credentials{std::move(anchors),
                     own->chain.text,
                     own->key.text,
                     directory,
                     identity.value_or(rpc::Identity()),
                     IdsIn(*revocations),
                     is_ours,
                     ExpiryOf(std::ranges::min(*path, {}, ExpiryOf))};
}

}  // namespace muster::transport
