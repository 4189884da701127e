#include "common/transport/keyring.h"

#include <grpc/grpc_security.h>

#include "common/base/posix.h"
#include "common/expiry.h"
#include "common/log.h"

namespace muster::transport {

// gRPC's C++ interface can reload only in ways that drop the old credentials for broken new ones.
class Keyring::Server final : public grpc::ServerCredentials {
 public:
  explicit Server(Keyring& keyring) : keyring_(keyring) {}

  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    grpc_server_credentials* credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY, Fetch, &keyring_));
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  static grpc_ssl_certificate_config_reload_status Fetch(
      void* data, grpc_ssl_server_certificate_config** config) {
    Keyring& keyring = *static_cast<Keyring*>(data);
    const std::lock_guard lock(keyring.mutex_);
    if (!std::exchange(keyring.server_is_behind_, false))
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const Credentials& own = keyring.credentials_;
    const grpc_ssl_pem_key_cert_pair pair{own.key.c_str(), own.certificate.c_str()};
    *config = grpc_ssl_server_certificate_config_create(own.authority.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  Keyring& keyring_;
};

std::shared_ptr<grpc::ServerCredentials> Keyring::ForServer() {
  return std::make_shared<Server>(*this);
}

bool Keyring::Reload() {
  const std::string directory = credentials_.directory;
  std::string files;
  for (const char* name : {"/ca.crt", "/ca.crl", "/tls.crt", "/tls.key"})
    files += ReadFile(directory + name).value_or("");
  const bool changed = std::exchange(files_read_, files) != files;
  if (!changed && refusal_.ok()) return false;

  absl::StatusOr<Credentials> found = LoadCredentials(directory, credentials_.is_ours);
  if (found.ok() && found->is_ours && found->identity.role != credentials_.identity.role) {
    found = absl::PermissionDeniedError(
        Cat(directory, "/tls.crt is now for '", found->identity.CommonName(), "'"));
  }
  const bool is_news = std::exchange(refusal_, found.status()) != found.status() || changed;
  if (!found.ok()) {
    if (is_news) log::Warning("keeping the certificates that were in force: ", refusal_.message());
    return false;
  }
  const auto content = [](const Credentials& some) {
    return std::tie(some.authority, some.certificate, some.revoked);
  };
  if (content(*found) == content(credentials_)) return false;

  const std::lock_guard lock(mutex_);
  credentials_ = *std::move(found);
  server_is_behind_ = true;
  verdicts_.clear();
  next_warning_ = absl::InfinitePast();
  log::Info("read ", directory, " again, with ", Count(credentials_.revoked.size(), "revocation"));
  return true;
}

void Keyring::WarnOfExpiry(absl::Time now) {
  if (now < next_warning_) return;
  const std::optional<std::string> warning = ExpiryWarning(credentials_.expiry, now);
  if (!warning) return;
  log::Warning("the certificate in ", credentials_.directory, " ", *warning);
  next_warning_ = now + absl::Hours(24);
  if (now < credentials_.expiry) next_warning_ = std::min(next_warning_, credentials_.expiry);
}

bool Keyring::HasRevoked(std::string_view chain) {
  constexpr size_t kMaxVerdicts = 16384;
  const std::lock_guard lock(mutex_);
  if (credentials_.revoked.empty()) return false;
  if (const auto known = verdicts_.find(chain); known != verdicts_.end()) return known->second;
  if (verdicts_.size() == kMaxVerdicts) verdicts_.clear();
  return verdicts_[std::string(chain)] = IsAnyRevoked(chain, credentials_.revoked);
}

}  // namespace muster::transport
