// The event handlers that a process has registered, and the chain that an event passes along.
#pragma once

#include <pmix_common.h>

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "client-shim/client/connection.h"
#include "client-shim/values/directives.h"

namespace muster::shim {

using Event = local::Event;

// All methods are safe for threads.
class Events {
 public:
  explicit Events(Connection& connection) : connection_(connection) {}

  // Returns the handler's id, or a negative status. No codes means all.
  int Register(std::vector<pmix_status_t> codes, const Directives& directives,
               pmix_notification_fn_t function);
  pmix_status_t Deregister(size_t id);

  // Calls the handlers one after another on the connection's thread, until one says that the
  // action is complete; then calls `done`, which may be null. An event that no handler wants is
  // kept for the first that does.
  void Deliver(Event event, std::function<void()> done);
  void DeliverUnheard();

  // No handler is called after this, and one that finishes later no longer touches this object.
  void Close();

 private:
  struct Life {
    std::recursive_mutex mutex;  // A closed connection runs what is posted at once.
    std::atomic<bool> over = false;
  };

  // Handlers run in the order of these, as the standard has it.
  enum class Tier { kFirst, kOneCode, kSeveralCodes, kAllCodes, kLast };

  // Within a tier.
  enum class Pin { kFirst, kNone, kLast };

  struct Handler {
    size_t id;
    Tier tier;
    std::string name;
    std::vector<pmix_status_t> codes;
    pmix_notification_fn_t function;
    void* return_object;
    Pin pin;
    std::vector<pmix_proc_t> affected;  // It hears only of these, unless there are none.
    std::vector<pmix_proc_t> sources;   // And only from these.
  };

  class Chain;

  static Tier TierOf(size_t code_count, const Directives& directives);
  std::vector<Handler>::iterator PlaceFor(Tier tier, Pin pin, const Directives& directives);

  Connection& connection_;
  const std::shared_ptr<Life> life_{new Life};  // make_shared needs libstdc++.
  std::mutex mutex_;
  std::vector<Handler> handlers_;  // In the order in which they run.
  std::deque<Event> unheard_;
  size_t last_id_ = 0;  // Open MPI 5 never deregisters an id of 0.
};

}  // namespace muster::shim
