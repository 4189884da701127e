// A channel to a router in the same process. It is what makes embedded mode the same code as a
// service, without the cost of starting gRPC.
#pragma once

#include <memory>
#include <set>

#include "common/executor.h"
#include "common/rpc/router.h"
#include "common/rpc/stream.h"

namespace muster::rpc {

// Destroying it breaks its open streams at both ends, as a lost connection would.
class LocalChannel final : public Channel {
 public:
  // `router` must outlive the channel.
  LocalChannel(Executor& executor, const Router& router, Identity caller);
  ~LocalChannel() override;

  std::shared_ptr<Stream> Open(std::string_view path) override;

 private:
  class End;
  using OpenEnds = std::set<std::shared_ptr<End>>;

  Executor& executor_;
  const Router& router_;
  Identity caller_;
  Lifetime lifetime_{executor_};
  std::shared_ptr<OpenEnds> open_ends_ = std::make_shared<OpenEnds>();
};

}  // namespace muster::rpc
