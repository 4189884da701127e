// The two ends of a gRPC call as rpc::Streams. Every method is treated as a stream of bytes in both
// directions, which is what any call is on the wire.
#pragma once

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>

#include "common/rpc/stream.h"
#include "common/text.h"
#include "common/transport/completions.h"
#include "common/transport/keyring.h"
#include "common/transport/server_check.h"

namespace muster::transport {

class GrpcStream;

// What is needed to turn a revoked certificate away, also in the middle of a call.
struct Trust {
  explicit Trust(Credentials credentials) : keyring(std::move(credentials)) {}

  Keyring keyring;
  std::set<GrpcStream*> streams;  // To be vetted again when the keyring changes.
  std::shared_ptr<const ServerCheck> last_answered;
};

// gRPC allows one read and one write at a time. Each holds the stream alive until it completes.
class GrpcStream : public rpc::Stream, public std::enable_shared_from_this<GrpcStream> {
 public:
  // Both must outlive the stream. `trust` is null without TLS.
  GrpcStream(Completions& completions, Trust* trust) : trust_(trust), completions_(completions) {}
  ~GrpcStream() override {
    if (trust_ != nullptr) trust_->streams.erase(this);
  }

  // Ends the call if the other end's certificate is revoked, now or when this is called again.
  void Vet();

  void Send(std::string message) override;
  size_t queued_bytes() const override { return queued_bytes_; }
  void SetPaused(bool paused) override;

 protected:
  void OnStart() override { ReadNext(); }
  void Queue(std::string message);
  void WriteNext();
  // Ends the call both ways over a limit of ours.
  void Overflow(std::string_view what);

  virtual void StartRead(grpc::ByteBuffer* buffer, void* tag) = 0;
  // `only` if nothing is queued behind it.
  virtual void StartWrite(const grpc::ByteBuffer& buffer, bool only, void* tag) = 0;
  virtual void OnReadsEnded() = 0;
  virtual void OnWritesDone() {}
  virtual void Cancel() = 0;
  virtual void OnFirstMessage() {}
  // As PEM.
  virtual std::string PeerChain() const = 0;
  virtual absl::Status Revoked() const = 0;

  Trust* const trust_;
  bool writable_ = true;
  bool received_any_ = false;
  std::optional<absl::Status> overflow_;

 private:
  void ReadNext();
  void OnRead(bool ok);
  void OnWritten(bool ok, size_t bytes);

  Completions& completions_;
  grpc::ByteBuffer incoming_;
  bool reading_ = false;
  bool paused_ = false;
  std::deque<std::string> outgoing_;
  size_t queued_bytes_ = 0;
  bool writing_ = false;
};

class ClientStream final : public GrpcStream {
 public:
  // `explain` puts gRPC's account of a failed connection into our words.
  ClientStream(grpc::GenericStub& stub, const std::string& path, Completions& completions,
               Trust* trust, std::function<std::string(const std::string&)> explain);

  void SendLast(std::string message) override;

 private:
  void StartRead(grpc::ByteBuffer* buffer, void* tag) override { call_->Read(buffer, tag); }
  void StartWrite(const grpc::ByteBuffer& buffer, bool only, void* tag) override;
  void OnReadsEnded() override;
  void Cancel() override { context_.TryCancel(); }
  void OnClose(const absl::Status& /*status*/) override;
  void OnFirstMessage() override;
  std::string PeerChain() const override { return check_->chain(); }
  absl::Status Revoked() const override { return rpc::Unreached(ServerCheck::kRevoked); }

  absl::Status Outcome() const;

  std::shared_ptr<ServerCheck> check_;  // Null without TLS.
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call_;
  std::function<std::string(const std::string&)> explain_;
  bool sends_last_ = false;
  grpc::Status status_;
};

class ServerStream final : public GrpcStream {
 public:
  using Call = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

  using GrpcStream::GrpcStream;

  // Must come before the call is requested.
  void WatchForEnd();
  grpc::ServerContext* context() { return &context_; }
  Call* call() { return &call_; }

  // Once a call has arrived. Without TLS the caller is `owner`.
  absl::Status Identify(const std::optional<rpc::Identity>& owner);

  // Held back for the Close that follows, so that the two go in one write.
  void SendLast(std::string message) override { Queue(std::move(message)); }

 private:
  void StartRead(grpc::ByteBuffer* buffer, void* tag) override { call_.Read(buffer, tag); }
  void StartWrite(const grpc::ByteBuffer& buffer, bool only, void* tag) override;
  void OnReadsEnded() override;
  void OnWritesDone() override;
  void Cancel() override { context_.TryCancel(); }
  void OnClose(const absl::Status& status) override;
  std::string PeerChain() const override;
  absl::Status Revoked() const override {
    return absl::UnauthenticatedError(
        Cat("the certificate of '", caller_.CommonName(), "' has been revoked"));
  }

  grpc::ServerContext context_;
  Call call_{&context_};
  std::optional<grpc::Status> final_status_;
};

}  // namespace muster::transport
