// Calls over a Unix socket, each on a connection of its own. This is how commands reach the service
// of `muster up`, or any controller that listens on a Unix socket: over gRPC, `muster submit` takes
// twice as long, and a short MPI job a tenth longer.
//
// The caller sends the method's path and then messages; the server sends messages and then a
// status. Pausing is not reading, and cancelling is hanging up.
#pragma once

#include <memory>
#include <set>
#include <string>

#include "common/acceptor.h"
#include "common/event_loop.h"
#include "common/rpc/router.h"
#include "common/rpc/stream.h"

namespace muster::rpc {

// Where a controller that serves gRPC on that socket takes such calls.
inline std::string CommandSocketBeside(const std::string& socket) { return socket + ".commands"; }

// Its streams may outlive it, and are kept alive by the caller alone.
class SocketChannel final : public Channel {
 public:
  SocketChannel(EventLoop& loop, std::string socket) : loop_(loop), socket_(std::move(socket)) {}

  std::shared_ptr<Stream> Open(std::string_view path) override;

 private:
  EventLoop& loop_;
  const std::string socket_;
};

// Every caller is the owner, so only the owner must be able to reach `listener`. Destroying the
// server hangs up on all of them.
class SocketServer {
 public:
  SocketServer(EventLoop& loop, Fd listener, const Router& router);
  ~SocketServer();

 private:
  class Call;

  void Accept(Fd socket);

  EventLoop& loop_;
  const Router& router_;
  Acceptor acceptor_;
  std::set<std::shared_ptr<Call>> calls_;
};

}  // namespace muster::rpc
