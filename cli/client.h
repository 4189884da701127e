// A command's way to its controller.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <string>

#include "cli/settings.h"
#include "common/event_loop.h"
#include "common/rpc/typed.h"

namespace muster::cli {

class Standalone;
struct FleetOptions;

class Client {
 public:
  // Uses the controller that is named, else the service of `muster up`, else embedded mode on the
  // hosts that `embedded` returns, if there is such a function.
  static absl::StatusOr<std::unique_ptr<Client>> Connect(
      const ConnectionFlags& flags,
      const std::function<absl::StatusOr<FleetOptions>()>& embedded = nullptr);
  static std::unique_ptr<Client> ConnectTo(std::vector<rpc::Address> addresses,
                                           transport::Security security);

  ~Client();

  EventLoop& loop() { return loop_; }
  rpc::Channel& channel() { return *channel_; }
  bool embedded() const { return standalone_ != nullptr; }

  // Runs the loop until it is stopped. Not OK if embedded mode broke down.
  absl::Status Run();

  // Says which controller it is that cannot be reached.
  absl::Status Explain(const absl::Status& status) const;

  // Makes one call and waits for its answer. If the controller cannot be reached, the next that
  // was named is tried, so the call must be safe to repeat.
  template <class Request, class Response>
  absl::StatusOr<Response> Call(rpc::Method<Request, Response> method, const Request& request,
                                absl::Duration timeout = kCallTimeout) {
    absl::StatusOr<Response> result;
    do {
      result = absl::UnavailableError("it does not answer");
      const rpc::ScopedStream call = rpc::Call(*channel_, method, request, [&](auto answer) {
        result = std::move(answer);
        loop_.Stop();
      });
      const Subscription deadline = loop_.After(timeout, [this] { loop_.Stop(); });
      if (const absl::Status status = Run(); !status.ok()) return status;
    } while (absl::IsUnavailable(result.status()) && TryNextController());
    if (!result.ok()) return Explain(result.status());
    return result;
  }

  // The pages of a listing, as one.
  template <class Request, class Response>
  absl::StatusOr<Response> CallForAllPages(rpc::Method<Request, Response> method, Request request) {
    request.set_page_size(UINT32_MAX);
    Response all;
    do {
      const absl::StatusOr<Response> page = Call(method, request);
      if (!page.ok()) return page.status();
      all.MergeFrom(*page);
      request.set_page_token(page->next_page_token());
    } while (!request.page_token().empty());
    all.clear_next_page_token();
    return all;
  }

 private:
  // For calls that only wait for the controller's disk.
  static constexpr absl::Duration kCallTimeout = absl::Seconds(30);

  Client();
  absl::Status StartEmbedded(FleetOptions hosts);
  bool TryNextController();

  EventLoop loop_;
  std::unique_ptr<Standalone> standalone_;
  std::optional<transport::Transport> transport_;
  std::vector<rpc::Address> addresses_;
  size_t tried_ = 0;
  std::unique_ptr<rpc::Channel> channel_;
};

}  // namespace muster::cli
