#include "agent/gateway/open_pmix.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <memory>

#include "agent/keeper/gateway_brief.h"
#include "common/base/posix.h"

namespace muster::gateway {
namespace {

OpenPmix Load() {
  const std::string named(GetEnv("MUSTER_OPENPMIX"));
  // Its plug-ins look for its symbols among the global ones. This program exports none.
  const auto load = [](const char* path) { return dlopen(path, RTLD_NOW | RTLD_GLOBAL); };
  // That of the ranks may be built for another container's C library.
  const char* of_ranks = std::getenv(keeper::kRanksPmixVariable);
  void* library = named.empty() && of_ranks != nullptr ? load(of_ranks) : nullptr;
  if (library == nullptr) library = load(named.empty() ? "libpmix.so.2" : named.c_str());
  if (library == nullptr)
    Die(std::string(dlerror()) + "; install OpenPMIx (libpmix2), or name it in MUSTER_OPENPMIX");
  const auto find = [&]<class Function>(const char* name, Function& function) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) Die(dlerror());
  };
  OpenPmix pmix{};
  find("PMIx_server_init", pmix.init);
  find("PMIx_server_register_nspace", pmix.register_nspace);
  find("PMIx_server_register_client", pmix.register_client);
  find("PMIx_server_setup_fork", pmix.setup_fork);
  find("PMIx_server_dmodex_request", pmix.dmodex_request);
  find("PMIx_generate_regex", pmix.generate_regex);
  find("PMIx_generate_ppn", pmix.generate_ppn);
  find("PMIx_Notify_event", pmix.notify_event);
  return pmix;
}

}  // namespace

const OpenPmix& OpenPmix::Get() {
  static const OpenPmix pmix = Load();
  return pmix;
}

void Die(const std::string& reason) {
  std::fprintf(stderr, "%s\n", reason.c_str());
  _exit(1);
}

void Require(pmix_status_t status, const char* what) {
  if (status != PMIX_SUCCESS && status != PMIX_OPERATION_SUCCEEDED)
    Die(std::string("OpenPMIx cannot ") + what + ": " + PMIx_Error_string(status));
}

void Call(pmix_status_t status, void* kept) {
  const std::unique_ptr<Done> done(static_cast<Done*>(kept));
  (*done)(status);
}

Done AfterAll(size_t count, Done done) {
  if (count == 0) done(PMIX_SUCCESS);
  struct Tally {
    std::atomic<size_t> left;
    std::atomic<pmix_status_t> status = PMIX_SUCCESS;
  };
  const auto tally = std::make_shared<Tally>();
  tally->left = count;
  return [tally, done = std::move(done)](pmix_status_t status) {
    pmix_status_t none = PMIX_SUCCESS;
    tally->status.compare_exchange_strong(none, status);
    if (--tally->left == 0) done(tally->status);
  };
}

}  // namespace muster::gateway
