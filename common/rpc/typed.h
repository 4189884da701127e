// Protobuf messages over streams of bytes.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <string_view>

#include "common/rpc/router.h"
#include "common/rpc/stream.h"
#include "common/text.h"

namespace muster::rpc {

template <class Request, class Response>
struct Method {
  std::string_view path;
};

// An on_message handler for `stream` that parses. A message that does not parse aborts the stream.
template <class Message>
std::function<void(std::string)> Parsing(Stream& stream, std::function<void(Message&)> handle) {
  return [&stream, handle = std::move(handle)](const std::string& bytes) {
    Message message;
    if (message.ParseFromString(bytes)) return handle(message);
    stream.Abort(
        absl::InvalidArgumentError(Cat("malformed message: it is not a ", message.GetTypeName())));
  };
}

// The server's end of a call whose one request has arrived. It may be copied and kept.
template <class Response>
class Responder {
 public:
  explicit Responder(std::shared_ptr<Stream> stream) : stream_(std::move(stream)) {}

  const Identity& caller() const { return stream_->caller(); }
  Stream& stream() const { return *stream_; }

  // These do nothing if the caller has gone.
  void Send(const Response& response) const { stream_->Send(response.SerializeAsString()); }
  void Fail(const absl::Status& status) const { stream_->Close(status); }
  void Finish(const Response& response) const {
    stream_->SendLast(response.SerializeAsString());
    stream_->Close();
  }

  // Keeps `state` until the call is over, by either side's doing.
  void Keep(std::shared_ptr<void> state) const {
    stream_->Start({.on_closed = [state = std::move(state)](const absl::Status& /*status*/) {}});
  }

 private:
  std::shared_ptr<Stream> stream_;
};

// Serves a method that takes one request.
template <class Request, class Response, class Handler>
void Serve(Router& router, Method<Request, Response> method, Role needed, Handler handler) {
  router.Add(method.path, needed, [handler](const std::shared_ptr<Stream>& stream) {
    stream->Start({.on_message = Parsing<Request>(*stream, [handler, stream](Request& request) {
                     stream->Start({});
                     handler(request, Responder<Response>(stream));
                   })});
  });
}

// Calls a method that takes one request and answers with any number of messages.
template <class Request, class Response>
[[nodiscard]] ScopedStream CallForStream(
    Channel& channel, Method<Request, Response> method, const Request& request,
    std::type_identity_t<std::function<void(Response&)>> on_response,
    std::function<void(absl::Status)> on_closed) {
  ScopedStream stream(channel.Open(method.path));
  stream->Start({.on_message = Parsing<Response>(*stream, std::move(on_response)),
                 .on_closed = std::move(on_closed)});
  stream->SendLast(request.SerializeAsString());
  return stream;
}

// Calls a method with one request and one response.
template <class Request, class Response>
[[nodiscard]] ScopedStream Call(
    Channel& channel, Method<Request, Response> method, const Request& request,
    std::type_identity_t<std::function<void(absl::StatusOr<Response>)>> done) {
  auto result = std::make_shared<absl::StatusOr<Response>>(
      absl::InternalError("the call ended without an answer"));
  return CallForStream(
      channel, method, request, [result](Response& response) { *result = std::move(response); },
      [result, done = std::move(done)](const absl::Status& status) {
        done(status.ok() ? std::move(*result) : status);
      });
}

}  // namespace muster::rpc
