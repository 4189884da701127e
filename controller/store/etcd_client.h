// Calls to an etcd cluster, through whichever of its members answers.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <vector>

#include "common/backoff.h"
#include "common/executor.h"
#include "common/rpc/typed.h"

namespace muster::controller {

class EtcdClient {
 public:
  struct Options {
    std::vector<std::string> members;
    rpc::Dialer dial;
    absl::Duration patience = absl::InfiniteDuration();  // For each call.
  };

  EtcdClient(Executor& executor, Options options)
      : executor_(executor), options_(std::move(options)) {}

  // Repeats the call until etcd answers or refuses it, or the result is dropped. So it may take
  // effect more than once, and also after it has been answered.
  template <class Request, class Response>
  [[nodiscard]] Subscription Call(
      rpc::Method<Request, Response> method, const Request& request,
      std::type_identity_t<std::function<void(absl::StatusOr<Response>)>> done) {
    return Start(method.path, request.SerializeAsString(),
                 [done = std::move(done)](const absl::StatusOr<std::string>& bytes) {
                   if (!bytes.ok()) return done(bytes.status());
                   Response response;
                   if (!response.ParseFromString(*bytes))
                     return done(absl::InternalError("etcd's answer is malformed"));
                   done(std::move(response));
                 });
  }

 private:
  using Done = std::function<void(const absl::StatusOr<std::string>&)>;
  struct Pending;

  Subscription Start(std::string_view path, std::string request, Done done);
  void Try(Pending& call);
  void Conclude(Pending& call, const absl::Status& status);

  Executor& executor_;
  const Options options_;
  size_t member_ = 0;
  std::shared_ptr<rpc::Channel> channel_;
  std::string last_complaint_;
};

}  // namespace muster::controller
