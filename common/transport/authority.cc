// The half of certificates.h that needs an authority's key: issuing and revoking.

#include <absl/strings/match.h>
#include <absl/time/clock.h>
#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "common/base/posix.h"
#include "common/check.h"
#include "common/file_lock.h"
#include "common/text.h"
#include "common/transport/certificates.h"
#include "common/transport/x509.h"

namespace muster::transport {
namespace {

// Clocks differ, and a certificate is often used the moment it is made.
constexpr absl::Duration kBackdating = absl::Hours(24);

constexpr mode_t kPublic = 0644;
constexpr mode_t kSecret = 0600;

struct Subject {
  std::string common_name;
  absl::Time expiry;
  std::vector<std::pair<int, std::string>> extensions;
};

bool Describe(const Subject& subject, X509* issuer, X509* certificate) {
  const Owned<BIGNUM, BN_free> serial(BN_new());
  const absl::Time start = std::min(absl::Now(), subject.expiry) - kBackdating;
  const auto* name = reinterpret_cast<const unsigned char*>(subject.common_name.c_str());
  bool ok =
      X509_set_version(certificate, X509_VERSION_3) == 1 &&
      BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
      BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate)) != nullptr &&
      ASN1_TIME_set(X509_getm_notBefore(certificate), absl::ToTimeT(start)) != nullptr &&
      ASN1_TIME_set(X509_getm_notAfter(certificate), absl::ToTimeT(subject.expiry)) != nullptr &&
      X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC, name, -1,
                                 -1, 0) == 1 &&
      X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) == 1;
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  for (const auto& [id, value] : subject.extensions) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()));
    ok = ok && extension && X509_add_ext(certificate, extension.get(), -1) == 1;
  }
  return ok;
}

// Signs itself if there is no `issuer`.
absl::StatusOr<KeyPair> MakeKeyPair(const Subject& subject, const KeyPair* issuer) {
  Key key(EVP_EC_gen("P-256"));
  Certificate certificate(X509_new());
  X509* signer = issuer == nullptr ? certificate.get() : issuer->certificate();
  EVP_PKEY* signing_key = issuer == nullptr ? key.get() : issuer->key.object.get();
  const Bio certificate_text(BIO_new(BIO_s_mem()));
  const Bio key_text(BIO_new(BIO_s_mem()));
  if (!key || X509_set_pubkey(certificate.get(), key.get()) != 1 ||
      !Describe(subject, signer, certificate.get()) ||
      X509_sign(certificate.get(), signing_key, EVP_sha256()) == 0 ||
      PEM_write_bio_X509(certificate_text.get(), certificate.get()) != 1 ||
      PEM_write_bio_PrivateKey(key_text.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) !=
          1) {
    return OpenSslFailure(Cat("make a certificate for '", subject.common_name, "'"));
  }
  KeyPair made{{TextIn(certificate_text)}, {TextIn(key_text), std::move(key)}};
  made.chain.object.push_back(std::move(certificate));
  return made;
}

absl::Status WriteFile(const std::string& path, const std::string& text, mode_t mode) {
  if (WriteNewFile(path, text, mode)) return absl::OkStatus();
  return absl::FailedPreconditionError(Cat("cannot create ", path, ": ", ErrorText(errno)));
}

absl::Status WriteKeyPair(const std::string& stem, const KeyPair& pair) {
  MUSTER_RETURN_IF_ERROR(WriteFile(stem + ".key", pair.key.text, kSecret));
  return WriteFile(stem + ".crt", pair.chain.text, kPublic);
}

absl::StatusOr<std::string> AlternativeNames(const CertificateRequest& request) {
  std::string names = "DNS:" + rpc::ServerNameOf(request.identity.role);
  for (const std::string& host : request.hosts) {
    in6_addr scratch{};
    const bool numeric = inet_pton(AF_INET, host.c_str(), &scratch) == 1 ||
                         inet_pton(AF_INET6, host.c_str(), &scratch) == 1;
    // A name of that form would let this certificate pass for another role's.
    if (!numeric && (!rpc::IsValidName(host) || absl::EndsWithIgnoreCase(host, ".muster"))) {
      return absl::InvalidArgumentError(
          Cat("'", host, "' is not a host name that can be certified"));
    }
    names += Cat(numeric ? ",IP:" : ",DNS:", host);
  }
  return names;
}

absl::StatusOr<KeyPair> MakeAuthority(absl::Duration lifetime) {
  return MakeKeyPair({.common_name = "Muster CA " + RandomHex(4),
                      .expiry = absl::Now() + lifetime,
                      .extensions = {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                     {NID_key_usage, "critical,keyCertSign,cRLSign"},
                                     {NID_subject_key_identifier, "hash"}}},
                     nullptr);
}

absl::StatusOr<KeyPair> Issue(const CertificateRequest& request, const KeyPair& authority) {
  const bool serves =
      request.identity.role == rpc::Role::kAgent || request.identity.role == rpc::Role::kController;
  Subject subject{
      .common_name = request.identity.CommonName(),
      .expiry = request.expiry,
      .extensions = {{NID_basic_constraints, "critical,CA:FALSE"},
                     {NID_key_usage, "critical,digitalSignature"},
                     {NID_ext_key_usage, serves ? "serverAuth,clientAuth" : "clientAuth"},
                     {NID_authority_key_identifier, "keyid"}}};
  if (serves) {
    const absl::StatusOr<std::string> names = AlternativeNames(request);
    if (!names.ok()) return names.status();
    subject.extensions.emplace_back(NID_subject_alt_name, *names);
  }
  absl::StatusOr<KeyPair> issued = MakeKeyPair(subject, &authority);
  if (!issued.ok()) return issued;
  // A peer may know the root alone.
  const Bio intermediates(BIO_new(BIO_s_mem()));
  for (const Certificate& each : authority.chain.object) {
    if (X509_self_signed(each.get(), 0) != 1) PEM_write_bio_X509(intermediates.get(), each.get());
  }
  issued->chain.text += TextIn(intermediates);
  return issued;
}

// The lists of other authorities in the chain stay as they are. Returns the text of them all.
absl::StatusOr<std::string> AddRevocation(X509* certificate, const KeyPair& authority,
                                          std::vector<RevocationList>& lists) {
  const X509_NAME* issuer = X509_get_subject_name(authority.certificate());
  const auto own = std::ranges::find_if(lists, [issuer](const RevocationList& each) {
    return X509_NAME_cmp(X509_CRL_get_issuer(each.get()), issuer) == 0;
  });
  X509_CRL* list = own == lists.end() ? lists.emplace_back(X509_CRL_new()).get() : own->get();
  const Owned<ASN1_TIME, ASN1_TIME_free> now(ASN1_TIME_set(nullptr, absl::ToTimeT(absl::Now())));
  X509_REVOKED* entry = X509_REVOKED_new();
  bool ok = X509_REVOKED_set_serialNumber(entry, X509_get_serialNumber(certificate)) == 1 &&
            X509_REVOKED_set_revocationDate(entry, now.get()) == 1 &&
            X509_CRL_add0_revoked(list, entry) == 1 &&
            X509_CRL_set_version(list, X509_CRL_VERSION_2) == 1 &&
            X509_CRL_set_issuer_name(list, issuer) == 1 &&
            X509_CRL_set1_lastUpdate(list, now.get()) == 1 &&
            X509_CRL_sign(list, authority.key.object.get(), EVP_sha256()) != 0;
  const Bio text(BIO_new(BIO_s_mem()));
  for (const RevocationList& each : lists)
    ok = ok && PEM_write_bio_X509_CRL(text.get(), each.get()) == 1;
  if (!ok) return OpenSslFailure("make a revocation list");
  return TextIn(text);
}

}  // namespace

absl::Status CreateAuthority(const std::string& directory, absl::Duration lifetime) {
  const absl::StatusOr<KeyPair> authority = MakeAuthority(lifetime);
  if (!authority.ok()) return authority.status();
  MUSTER_RETURN_IF_ERROR(MakePrivateDirectory(directory));
  return WriteKeyPair(directory + "/ca", *authority);
}

absl::Status IssueCertificate(const std::string& authority_directory,
                              const CertificateRequest& request, const std::string& directory) {
  const absl::StatusOr<KeyPair> authority = ReadKeyPair(authority_directory + "/ca");
  if (!authority.ok()) return authority.status();
  const absl::StatusOr<KeyPair> issued = Issue(request, *authority);
  if (!issued.ok()) return issued.status();
  MUSTER_RETURN_IF_ERROR(MakePrivateDirectory(directory));
  MUSTER_RETURN_IF_ERROR(WriteKeyPair(directory + "/tls", *issued));
  if (const auto revocations = ReadFile(authority_directory + "/ca.crl"))
    WriteNewFile(directory + "/ca.crl", *revocations, kPublic);
  if (ReadFile(directory + "/ca.crt") == authority->chain.text) return absl::OkStatus();
  return WriteFile(directory + "/ca.crt", authority->chain.text, kPublic);
}

absl::Status RevokeCertificate(const std::string& authority_directory, const std::string& path) {
  const absl::StatusOr<Fd> lock = LockDirectory(authority_directory, "ca.lock", LockWait::kWait);
  const absl::StatusOr<KeyPair> authority =
      lock.ok() ? ReadKeyPair(authority_directory + "/ca") : lock.status();
  if (!authority.ok()) return authority.status();
  const absl::StatusOr<Pem<Chain>> chain = ReadChain(path);
  if (!chain.ok()) return chain.status();
  X509* certificate = chain->object.front().get();
  if (X509_verify(certificate, authority->key.object.get()) != 1 ||
      X509_self_signed(certificate, 0) == 1)
    return absl::InvalidArgumentError(Cat(path, " was not issued by ", authority_directory));
  std::vector<X509*> signers;
  for (const Certificate& each : authority->chain.object) signers.push_back(each.get());
  absl::StatusOr<std::vector<RevocationList>> lists = ReadRevocations(authority_directory, signers);
  if (!lists.ok()) return lists.status();
  if (IdsIn(*lists).contains(IdOf(certificate))) return absl::OkStatus();

  const absl::StatusOr<std::string> text = AddRevocation(certificate, *authority, *lists);
  if (!text.ok()) return text.status();
  const std::string file = authority_directory + "/ca.crl";
  unlink((file + ".new").c_str());
  MUSTER_RETURN_IF_ERROR(WriteFile(file + ".new", *text, kPublic));
  if (rename((file + ".new").c_str(), file.c_str()) == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(Cat("cannot replace ", file, ": ", ErrorText(errno)));
}

absl::StatusOr<ThrowawayCredentials> MakeThrowawayCredentials() {
  // They are of no use once their controller has gone, and must last until then.
  constexpr absl::Duration kLifetime = absl::Hours(24 * 3650);
  const absl::StatusOr<KeyPair> authority = MakeAuthority(kLifetime);
  if (!authority.ok()) return authority.status();
  ThrowawayCredentials made{.controller = {.identity = {rpc::Role::kController}},
                            .agent = {.identity = {rpc::Role::kAgent}}};
  for (Credentials* holder : {&made.controller, &made.agent}) {
    const absl::StatusOr<KeyPair> issued =
        Issue({holder->identity, absl::Now() + kLifetime}, *authority);
    if (!issued.ok()) return issued.status();
    *holder = {authority->chain.text, issued->chain.text, issued->key.text, "", holder->identity};
  }
  return made;
}

}  // namespace muster::transport
