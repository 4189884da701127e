// The Names service, as tools call it.

#include "common/rpc/public_methods.h"
#include "controller/service/services.h"

namespace muster::controller {

void ServeNames(rpc::Router& router, Core& core) {
  rpc::Serve(router, rpc::kPublish, rpc::Role::kUser,
             [&core](const auto& request, const auto& responder) {
               core.names.Publish({responder.caller().name}, request, Finishing(responder));
             });
  rpc::Serve(router, rpc::kUnpublish, rpc::Role::kUser,
             [&core](const auto& request, const auto& responder) {
               core.names.Unpublish({responder.caller().name}, request, Finishing(responder));
             });
  rpc::Serve(
      router, rpc::kLookup, rpc::Role::kUser, [&core](const auto& request, const auto& responder) {
        responder.Keep(
            core.names.Lookup({responder.caller().name}, request, FinishingWithEntries(responder)));
      });
}

}  // namespace muster::controller
