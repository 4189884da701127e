#include "common/rpc/router.h"

#include "common/text.h"

namespace muster::rpc {

void Router::Add(std::string_view path, Role needed, Handler handler) {
  routes_.emplace(path, Route{needed, std::move(handler)});
}

std::vector<std::string> Router::Paths() const {
  std::vector<std::string> paths;
  paths.reserve(routes_.size());
  for (const auto& [path, route] : routes_) paths.push_back(path);
  return paths;
}

void Router::Accept(std::string_view path, const std::shared_ptr<Stream>& stream) const {
  if (!refusal_.ok()) return stream->Close(refusal_);
  const auto found = routes_.find(path);
  if (found == routes_.end()) {
    return stream->Close(absl::UnimplementedError(Cat("there is no method ", path)));
  }
  const Route& route = found->second;
  if (!stream->caller().Has(route.needed)) {
    return stream->Close(absl::PermissionDeniedError(
        Cat(path.substr(1), " needs the role '", RoleName(route.needed),
            "', but the certificate is for '", stream->caller().CommonName(), "'")));
  }
  route.handler(stream);
}

}  // namespace muster::rpc
