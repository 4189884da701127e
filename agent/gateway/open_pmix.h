// The system's OpenPMIx server library. It is loaded by name, because this program has the shim's
// functions under the same names, and so that Muster can be installed without it.
#pragma once

#include <pmix.h>
#include <pmix_server.h>

#include <functional>
#include <string>

namespace muster::gateway {

struct OpenPmix {
  // Ends the process, with the reason, if it cannot be loaded.
  static const OpenPmix& Get();

  decltype(&PMIx_server_init) init;
  decltype(&PMIx_server_register_nspace) register_nspace;
  decltype(&PMIx_server_register_client) register_client;
  decltype(&PMIx_server_setup_fork) setup_fork;
  decltype(&PMIx_server_dmodex_request) dmodex_request;
  decltype(&PMIx_generate_regex) generate_regex;
  decltype(&PMIx_generate_ppn) generate_ppn;
  decltype(&PMIx_Notify_event) notify_event;
};

// The shepherd passes the reason on to the user.
[[noreturn]] void Die(const std::string& reason);
void Require(pmix_status_t status, const char* what);

// A closure as a callback of PMIx: `Call` is the function, and `Keep` makes its data. It runs once.
using Done = std::function<void(pmix_status_t)>;
inline void* Keep(Done done) { return new Done(std::move(done)); }
void Call(pmix_status_t status, void* kept);

// Returns a callback to be run `count` times, after which `done` is, with the first failure.
Done AfterAll(size_t count, Done done);

}  // namespace muster::gateway
