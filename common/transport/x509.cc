#include "common/transport/x509.h"

#include <openssl/err.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "common/base/posix.h"
#include "common/text.h"

namespace muster::transport {
namespace {

template <class Object>
std::vector<Object> ParseAll(std::string_view text, auto parse) {
  const Bio in(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
  std::vector<Object> objects;
  // An empty password keeps OpenSSL from asking for one at the terminal.
  while (Object next{in ? parse(in.get(), nullptr, nullptr, const_cast<char*>("")) : nullptr})
    objects.push_back(std::move(next));
  ERR_clear_error();  // The end of the text counts as one.
  return objects;
}

// With `label`, the file is refused unless each block of that kind is valid.
template <class Object>
absl::StatusOr<Pem<std::vector<Object>>> ReadAll(const std::string& path, auto parse,
                                                 const char* label = nullptr) {
  std::optional<std::string> text = ReadFile(path);
  if (!text)
    return absl::FailedPreconditionError(Cat("cannot read ", path, ": ", ErrorText(errno)));
  std::vector<Object> objects = ParseAll<Object>(*text, parse);
  size_t blocks = 0;
  for (size_t at = 0; label != nullptr && (at = text->find(label, at)) != std::string::npos; ++at)
    ++blocks;
  if (objects.empty() || objects.size() < blocks)
    return absl::FailedPreconditionError(Cat(path, " is not valid, unencrypted PEM"));
  return Pem<std::vector<Object>>{*std::move(text), std::move(objects)};
}

// The hash is that of the name's canonical form, by which OpenSSL compares names.
std::string IdFrom(const X509_NAME* issuer, const ASN1_INTEGER* serial) {
  return Cat(X509_NAME_hash_ex(issuer, nullptr, nullptr, nullptr), ":",
             std::string_view(reinterpret_cast<const char*>(ASN1_STRING_get0_data(serial)),
                              ASN1_STRING_length(serial)));
}

}  // namespace

absl::Status OpenSslFailure(std::string_view what) {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  return absl::InternalError(
      Cat("cannot ", what, ": ", reason == nullptr ? "unknown error" : reason));
}

std::string TextIn(const Bio& memory) {
  BUF_MEM* buffer = nullptr;
  BIO_get_mem_ptr(memory.get(), &buffer);
  return {buffer->data, buffer->length};
}

Chain CertificatesIn(std::string_view pem) {
  return ParseAll<Certificate>(pem, PEM_read_bio_X509_AUX);
}

absl::StatusOr<Pem<Chain>> ReadChain(const std::string& path) {
  return ReadAll<Certificate>(path, PEM_read_bio_X509_AUX, "BEGIN CERTIFICATE");
}

absl::StatusOr<KeyPair> ReadKeyPair(const std::string& stem) {
  absl::StatusOr<Pem<Chain>> chain = ReadChain(stem + ".crt");
  if (!chain.ok()) return chain.status();
  auto keys = ReadAll<Key>(stem + ".key", PEM_read_bio_PrivateKey);
  if (!keys.ok()) return keys.status();
  KeyPair pair{*std::move(chain), {std::move(keys->text), std::move(keys->object.front())}};
  if (X509_check_private_key(pair.certificate(), pair.key.object.get()) == 1) return pair;
  return absl::FailedPreconditionError(Cat(stem, ".key is not the key of ", stem, ".crt"));
}

absl::StatusOr<std::vector<RevocationList>> ReadRevocations(const std::string& directory,
                                                            const std::vector<X509*>& authorities) {
  const std::string path = directory + "/ca.crl";
  if (access(path.c_str(), F_OK) != 0) return std::vector<RevocationList>();
  auto lists = ReadAll<RevocationList>(path, PEM_read_bio_X509_CRL, "BEGIN X509 CRL");
  if (!lists.ok()) return lists.status();
  for (const RevocationList& list : lists->object) {
    const auto signs = [&](X509* authority) {
      return X509_CRL_verify(list.get(), X509_get0_pubkey(authority)) == 1;
    };
    if (std::ranges::none_of(authorities, signs))
      return absl::UnauthenticatedError(Cat(path, " is not signed by ca.crt"));
  }
  ERR_clear_error();  // Of the authorities that did not sign.
  return std::move(lists->object);
}

std::string IdOf(const X509* certificate) {
  return IdFrom(X509_get_issuer_name(certificate), X509_get0_serialNumber(certificate));
}

std::set<std::string> IdsIn(const std::vector<RevocationList>& lists) {
  std::set<std::string> ids;
  for (const RevocationList& list : lists) {
    const auto* entries = X509_CRL_get_REVOKED(list.get());
    for (int index = 0; index < sk_X509_REVOKED_num(entries); ++index) {
      ids.insert(IdFrom(X509_CRL_get_issuer(list.get()),
                        X509_REVOKED_get0_serialNumber(sk_X509_REVOKED_value(entries, index))));
    }
  }
  return ids;
}

}  // namespace muster::transport
