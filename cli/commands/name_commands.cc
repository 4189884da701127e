// The commands of the data server.

#include "cli/client/client.h"
#include "cli/commands/commands.h"
#include "common/base/posix.h"
#include "common/job_model.h"
#include "common/program/report.h"
#include "common/rpc/public_methods.h"

namespace muster::cli {

absl::Status Publish(const ConnectionFlags& flags, const std::string& key,
                     const std::string& value) {
  v1::PublishRequest request;
  request.set_request_id(RandomHex(16));
  request.add_entries()->set_key(ToText(key));
  request.mutable_entries(0)->mutable_value()->set_text(ToText(value));
  return Client::CallOnce(flags, rpc::kPublish, request).status();
}

absl::Status Lookup(const ConnectionFlags& flags, const std::string& key, bool wait,
                    double timeout_seconds) {
  v1::LookupRequest request;
  request.add_keys(ToText(key));
  request.set_wait(wait);
  request.set_request_id(RandomHex(16));
  *request.mutable_timeout() = ToProto(absl::Seconds(timeout_seconds));
  const auto response =
      wait ? Client::CallOnce(flags, rpc::kLookup, request, absl::InfiniteDuration())
           : Client::CallOnce(flags, rpc::kLookup, request);
  if (!response.ok()) return response.status();
  const v1::Value& value = response->entries(0).value();
  if (value.has_pmix())
    return absl::FailedPreconditionError(Cat("the value of '", key, "' is not text"));
  return Print(FromText(value.text()) + "\n");
}

absl::Status Unpublish(const ConnectionFlags& flags, const std::string& key) {
  v1::UnpublishRequest request;
  request.set_request_id(RandomHex(16));
  request.add_keys(ToText(key));
  return Client::CallOnce(flags, rpc::kUnpublish, request).status();
}

}  // namespace muster::cli
