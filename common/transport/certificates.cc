#include "common/transport/certificates.h"

#include <absl/strings/match.h>
#include <absl/time/clock.h>
#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>

#include "common/base/posix.h"
#include "common/check.h"
#include "common/file_lock.h"
#include "common/text.h"

namespace muster::transport {
namespace {

template <class T, auto release>
using Owned = std::unique_ptr<T, std::integral_constant<decltype(release), release>>;
using Bio = Owned<BIO, BIO_free_all>;
using Certificate = Owned<X509, X509_free>;
using RevocationList = Owned<X509_CRL, X509_CRL_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;

// Clocks differ, and a certificate is often used the moment it is made.
constexpr absl::Duration kBackdating = absl::Hours(24);

constexpr mode_t kPublic = 0644;
constexpr mode_t kSecret = 0600;

absl::Status OpenSslFailure(std::string_view what) {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  return absl::InternalError(
      Cat("cannot ", what, ": ", reason == nullptr ? "unknown error" : reason));
}

template <class Object>
struct Pem {
  std::string text;
  Object object;
};

template <class Object>
absl::StatusOr<Pem<Object>> ReadPem(const std::string& path, auto parse) {
  std::optional<std::string> text = ReadFile(path);
  if (!text)
    return absl::FailedPreconditionError(Cat("cannot read ", path, ": ", ErrorText(errno)));
  const Bio in(BIO_new_mem_buf(text->data(), static_cast<int>(text->size())));
  // An empty password keeps OpenSSL from asking for one at the terminal.
  Object object(parse(in.get(), nullptr, nullptr, const_cast<char*>("")));
  if (!object) return absl::FailedPreconditionError(Cat(path, " is not valid, unencrypted PEM"));
  return Pem<Object>{*std::move(text), std::move(object)};
}

struct KeyPair {
  Pem<Certificate> certificate;
  Pem<Key> key;
};

// `stem` is a path without ".crt" or ".key".
absl::StatusOr<KeyPair> ReadKeyPair(const std::string& stem) {
  auto certificate = ReadPem<Certificate>(stem + ".crt", PEM_read_bio_X509);
  if (!certificate.ok()) return certificate.status();
  auto key = ReadPem<Key>(stem + ".key", PEM_read_bio_PrivateKey);
  if (!key.ok()) return key.status();
  if (X509_check_private_key(certificate->object.get(), key->object.get()) != 1) {
    return absl::FailedPreconditionError(Cat(stem, ".key is not the key of ", stem, ".crt"));
  }
  return KeyPair{*std::move(certificate), *std::move(key)};
}

std::string TextIn(const Bio& memory) {
  BUF_MEM* buffer = nullptr;
  BIO_get_mem_ptr(memory.get(), &buffer);
  return {buffer->data, buffer->length};
}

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
  X509* signer = issuer == nullptr ? certificate.get() : issuer->certificate.object.get();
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
  return KeyPair{{TextIn(certificate_text), std::move(certificate)},
                 {TextIn(key_text), std::move(key)}};
}

absl::Status WriteFile(const std::string& path, const std::string& text, mode_t mode) {
  if (WriteNewFile(path, text, mode)) return absl::OkStatus();
  return absl::FailedPreconditionError(Cat("cannot create ", path, ": ", ErrorText(errno)));
}

absl::Status WriteKeyPair(const std::string& stem, const KeyPair& pair) {
  MUSTER_RETURN_IF_ERROR(WriteFile(stem + ".key", pair.key.text, kSecret));
  return WriteFile(stem + ".crt", pair.certificate.text, kPublic);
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

absl::Status Verify(X509* certificate, const std::string& directory) {
  const Owned<X509_STORE, X509_STORE_free> trusted(X509_STORE_new());
  const Owned<X509_STORE_CTX, X509_STORE_CTX_free> check(X509_STORE_CTX_new());
  if (X509_STORE_load_file(trusted.get(), (directory + "/ca.crt").c_str()) != 1 ||
      X509_STORE_CTX_init(check.get(), trusted.get(), certificate, nullptr) != 1) {
    return OpenSslFailure(Cat("load ", directory, "/ca.crt"));
  }
  if (X509_verify_cert(check.get()) == 1) return absl::OkStatus();
  const int error = X509_STORE_CTX_get_error(check.get());
  const bool foreign = error == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY;
  return absl::UnauthenticatedError(Cat(
      directory, "/tls.crt is not valid: ",
      foreign ? "it was issued by another CA than ca.crt" : X509_verify_cert_error_string(error)));
}

// Null if there is no such file.
absl::StatusOr<RevocationList> ReadRevocations(const std::string& directory, X509* authority) {
  const std::string path = directory + "/ca.crl";
  if (access(path.c_str(), F_OK) != 0) return nullptr;
  auto list = ReadPem<RevocationList>(path, PEM_read_bio_X509_CRL);
  if (!list.ok()) return list.status();
  if (X509_CRL_verify(list->object.get(), X509_get0_pubkey(authority)) == 1)
    return std::move(list->object);
  return absl::UnauthenticatedError(Cat(path, " is not signed by ca.crt"));
}

std::string BytesOf(const ASN1_INTEGER* serial) {
  return {reinterpret_cast<const char*>(ASN1_STRING_get0_data(serial)),
          static_cast<size_t>(ASN1_STRING_length(serial))};
}

std::set<std::string> SerialsIn(const RevocationList& list) {
  std::set<std::string> serials;
  const auto* entries = list ? X509_CRL_get_REVOKED(list.get()) : nullptr;
  for (int index = 0; index < sk_X509_REVOKED_num(entries); ++index)
    serials.insert(BytesOf(X509_REVOKED_get0_serialNumber(sk_X509_REVOKED_value(entries, index))));
  return serials;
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
  return MakeKeyPair(subject, &authority);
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
  if (ReadFile(directory + "/ca.crt") == authority->certificate.text) return absl::OkStatus();
  return WriteFile(directory + "/ca.crt", authority->certificate.text, kPublic);
}

absl::Status RevokeCertificate(const std::string& authority_directory, const std::string& path) {
  const absl::StatusOr<Fd> lock = LockDirectory(authority_directory, "ca.lock", LockWait::kWait);
  const absl::StatusOr<KeyPair> authority =
      lock.ok() ? ReadKeyPair(authority_directory + "/ca") : lock.status();
  if (!authority.ok()) return authority.status();
  X509* issuer = authority->certificate.object.get();
  const auto certificate = ReadPem<Certificate>(path, PEM_read_bio_X509);
  if (!certificate.ok()) return certificate.status();
  if (X509_verify(certificate->object.get(), authority->key.object.get()) != 1 ||
      X509_check_ca(certificate->object.get()) != 0)
    return absl::InvalidArgumentError(Cat(path, " was not issued by ", authority_directory));
  absl::StatusOr<RevocationList> earlier = ReadRevocations(authority_directory, issuer);
  if (!earlier.ok()) return earlier.status();
  if (SerialsIn(*earlier).contains(SerialNumberOf(certificate->text))) return absl::OkStatus();

  const RevocationList list = *earlier ? *std::move(earlier) : RevocationList(X509_CRL_new());
  const Owned<ASN1_TIME, ASN1_TIME_free> now(ASN1_TIME_set(nullptr, absl::ToTimeT(absl::Now())));
  X509_REVOKED* entry = X509_REVOKED_new();
  const Bio text(BIO_new(BIO_s_mem()));
  if (X509_REVOKED_set_serialNumber(entry, X509_get_serialNumber(certificate->object.get())) != 1 ||
      X509_REVOKED_set_revocationDate(entry, now.get()) != 1 ||
      X509_CRL_add0_revoked(list.get(), entry) != 1 ||
      X509_CRL_set_version(list.get(), X509_CRL_VERSION_2) != 1 ||
      X509_CRL_set_issuer_name(list.get(), X509_get_subject_name(issuer)) != 1 ||
      X509_CRL_set1_lastUpdate(list.get(), now.get()) != 1 ||
      X509_CRL_sign(list.get(), authority->key.object.get(), EVP_sha256()) == 0 ||
      PEM_write_bio_X509_CRL(text.get(), list.get()) != 1) {
    return OpenSslFailure("make a revocation list");
  }
  const std::string file = authority_directory + "/ca.crl";
  unlink((file + ".new").c_str());
  MUSTER_RETURN_IF_ERROR(WriteFile(file + ".new", TextIn(text), kPublic));
  if (rename((file + ".new").c_str(), file.c_str()) == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(Cat("cannot replace ", file, ": ", ErrorText(errno)));
}

std::string SerialNumberOf(std::string_view pem) {
  const Bio in(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  const Certificate certificate(PEM_read_bio_X509(in.get(), nullptr, nullptr, nullptr));
  return certificate ? BytesOf(X509_get0_serialNumber(certificate.get())) : "";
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
    *holder = {authority->certificate.text, issued->certificate.text, issued->key.text, "",
               holder->identity};
  }
  return made;
}

absl::StatusOr<Credentials> LoadCredentials(const std::string& directory, bool is_ours) {
  const auto authority = ReadPem<Certificate>(directory + "/ca.crt", PEM_read_bio_X509);
  if (!authority.ok()) return authority.status();
  const absl::StatusOr<KeyPair> own = ReadKeyPair(directory + "/tls");
  if (!own.ok()) return own.status();
  X509* certificate = own->certificate.object.get();
  MUSTER_RETURN_IF_ERROR(Verify(certificate, directory));

  const absl::StatusOr<RevocationList> revocations =
      ReadRevocations(directory, authority->object.get());
  if (!revocations.ok()) return revocations.status();

  std::array<char, 256> name{};
  X509_NAME_get_text_by_NID(X509_get_subject_name(certificate), NID_commonName, name.data(),
                            name.size());
  const std::optional<rpc::Identity> identity = rpc::Identity::FromCommonName(name.data());
  if (!identity && is_ours) {
    return absl::UnauthenticatedError(
        Cat(directory, "/tls.crt has the common name '", name.data(), "', which names no role"));
  }
  return Credentials{authority->text,
                     own->certificate.text,
                     own->key.text,
                     directory,
                     identity.value_or(rpc::Identity()),
                     SerialsIn(*revocations),
                     is_ours};
}

}  // namespace muster::transport
