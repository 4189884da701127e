// A rank's connection to its agent, and the thread that runs its callbacks.
//
// If the agent goes away, the connection dials again and repeats every request that has no answer.
// It gives up only when the agent refuses it or stays away for long; the keeper usually ends the
// rank before that.
#pragma once

#include <pmix_common.h>
#include <pthread.h>
#include <semaphore.h>

#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "common/base/dynamic_protocol.h"
#include "common/base/frame_socket.h"

namespace muster::shim {

struct Answer {
  pmix_status_t status = PMIX_SUCCESS;
  std::string payload;  // On failure, the reason.
  Fd fd;
};

// All methods are safe for threads.
class Connection {
 public:
  // Runs once, on the connection's thread, with no lock held.
  using Done = std::function<void(Answer&)>;

  Connection(std::string address, local::Hello hello)
      : address_(std::move(address)), hello_(std::move(hello)) {}
  ~Connection() { Close(); }

  // Returns the answer to Hello, and on success starts the thread, on which `on_event` runs.
  Answer Open(std::function<void(local::Event)> on_event);

  // Fails what is pending, runs what is posted, and waits for the thread to end. Must not be
  // called on that thread.
  void Close();

  template <class Request>
  void Send(const Request& request, Done done) {
    SendFrame(EncodeFrame(request), std::move(done));
  }

  // Sends Finalize. Once that is answered no agent is dialled again, which would take it for an
  // init.
  void SignOff(Done done);

  void Post(std::function<void()> task);

  // Turns an operation with a callback into one that blocks. `start` is given a function to call
  // when the operation is over. On the connection's own thread, that thread's work goes on inside.
  void Await(const std::function<void(std::function<void()>)>& start);

  // The same for an operation that passes a result to its callback.
  template <class Result>
  Result AwaitResult(const auto& start) {
    Result result;
    Await([&](std::function<void()> finish) {
      start([&result, finish = std::move(finish)](Result& given) {
        result = std::move(given);
        finish();
      });
    });
    return result;
  }

  Answer Call(const auto& request) {
    return AwaitResult<Answer>([&](Done done) { Send(request, std::move(done)); });
  }

  bool OnOwnThread() const;

 private:
  struct Pending {
    uint64_t tag;
    std::string frame;
    Done done;
  };

  void SendFrame(std::string frame, Done done);
  Answer Dial(std::optional<FrameSocket>& socket) const;
  Answer DialUntilAnswered(std::optional<FrameSocket>& socket) const;
  void Wake() const;

  // These run on the connection's thread.
  void Run();
  void Pump();
  bool RunOneTask();
  bool DeliverOneAnswer();
  bool IsNews(const local::Event& event);
  void Reconnect();
  void FailPending();

  const std::string address_;
  const local::Hello hello_;
  std::function<void(local::Event)> on_event_;
  Fd wake_;
  std::optional<pthread_t> thread_;
  std::deque<uint64_t> events_heard_;  // The latest.

  std::mutex mutex_;
  std::optional<FrameSocket> socket_;  // Empty while there is no agent.
  std::deque<Pending> pending_;        // In the order of their tags.
  std::deque<std::function<void()>> tasks_;
  uint64_t last_tag_ = 0;
  bool failed_ = false;
  bool closing_ = false;
  bool closed_ = false;
};

}  // namespace muster::shim
