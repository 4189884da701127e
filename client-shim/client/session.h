// All that exists between the first PMIx_Init and the last PMIx_Finalize.
#pragma once

#include <pmix_common.h>

#include <atomic>
#include <memory>
#include <optional>

#include "client-shim/client/connection.h"
#include "client-shim/client/data.h"
#include "client-shim/client/event_count.h"
#include "client-shim/client/events.h"
#include "client-shim/client/groups.h"

namespace muster::shim {

local::Hello HelloFromEnvironment();

// Safe for threads.
class Session {
 public:
  // These nest. A process that Muster did not start gets PMIX_ERR_UNREACH, which tells an MPI
  // library to run alone; no other failure has that status.
  static pmix_status_t Init();
  static pmix_status_t Finalize();

  // Null outside a session. A call that holds it is safe against a Finalize on another thread.
  static std::shared_ptr<Session> Current();

  // For the gateway, which has a session for each rank of its node. While an `Acting` lives, its
  // session is the current one on that thread.
  static pmix_status_t Connect(const local::Hello& hello, std::shared_ptr<Session>& session);
  pmix_status_t Disconnect();
  class Acting {
   public:
    explicit Acting(std::shared_ptr<Session> session);
    ~Acting();

   private:
    friend class Session;
    const std::shared_ptr<Session> session_;
    const Acting* const outer_;
  };

  ~Session() {
    events_.Close();
    connection_.Close();
  }

  const pmix_proc_t& self() const { return self_; }
  Connection& connection() { return connection_; }
  Data& data() { return *data_; }
  Events& events() { return events_; }
  Groups& groups() { return groups_; }

  // An empty namespace means this process's own.
  std::string_view NspaceOf(const char* nspace) const;

  // Says on stderr why something failed, where the status alone would leave the user guessing.
  void Complain(std::string_view reason) const;

  std::atomic<bool> serves_open_mpi = false;
  EventCount fences_over;

 private:
  Session(std::string address, const local::Hello& hello);
  pmix_status_t Open();

  const pmix_proc_t self_;
  Connection connection_;
  std::optional<Data> data_;
  Events events_{connection_};
  Groups groups_;
};

}  // namespace muster::shim
