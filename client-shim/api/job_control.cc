// Asking the runtime to act: signals, clean-up and allocations.

#include <pmix.h>

#include <csignal>

#include "client-shim/api/arguments.h"
#include "client-shim/client/session.h"
#include "client-shim/values/memory.h"

namespace muster::shim {
namespace {

using local::CleanupPath;

// Each directive is a list of paths with commas between.
void AddPaths(const pmix_value_t& list, CleanupPath paths, local::CleanUpLater& request) {
  std::string_view rest = list.type == PMIX_STRING ? View(list.data.string) : "";
  while (!rest.empty()) {
    const size_t comma = std::min(rest.find(','), rest.size());
    paths.path = rest.substr(0, comma);
    if (comma > 0) request.paths.push_back(paths);
    rest.remove_prefix(std::min(comma + 1, rest.size()));
  }
}

// Returns nothing if the directives ask for anything but a clean-up.
std::optional<local::CleanUpLater> CleanUpIn(const Directives& directives) {
  const CleanupPath directory{.kind = directives.Flag(PMIX_CLEANUP_RECURSIVE)
                                          ? CleanupPath::Kind::kTree
                                          : CleanupPath::Kind::kDirectory,
                              .keep_top = directives.Flag(PMIX_CLEANUP_LEAVE_TOPDIR)};
  local::CleanUpLater request;
  for (const pmix_info_t& info : directives.all()) {
    const std::string_view key = KeyView(info.key);
    if (key == PMIX_REGISTER_CLEANUP) {
      AddPaths(info.value, {.kind = CleanupPath::Kind::kFile}, request);
    } else if (key == PMIX_REGISTER_CLEANUP_DIR) {
      AddPaths(info.value, directory, request);
    } else if (key == PMIX_CLEANUP_IGNORE) {
      AddPaths(info.value, {.kind = CleanupPath::Kind::kSpared}, request);
    } else if (key != PMIX_CLEANUP_RECURSIVE && key != PMIX_CLEANUP_LEAVE_TOPDIR) {
      return std::nullopt;
    }
  }
  return request;
}

// 0 if the directives ask for none.
int SignalIn(const Directives& directives) {
  if (directives.Flag(PMIX_JOB_CTRL_KILL)) return SIGKILL;
  if (directives.Flag(PMIX_JOB_CTRL_TERMINATE)) return SIGTERM;
  if (directives.Flag(PMIX_JOB_CTRL_PAUSE)) return SIGSTOP;
  if (directives.Flag(PMIX_JOB_CTRL_RESUME)) return SIGCONT;
  return static_cast<int>(directives.Number(PMIX_JOB_CTRL_SIGNAL).value_or(0));
}

}  // namespace

extern "C" {

pmix_status_t PMIx_Job_control_nb(const pmix_proc_t targets[], size_t ntargets,
                                  const pmix_info_t info[], size_t ninfo,
                                  pmix_info_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  const auto done = [callback, data](Answer& answer) {
    Results().HandTo(callback, answer.status, data);
  };
  if (const int signal = SignalIn({info, ninfo}); signal != 0) {
    const auto members = MembersOf(*session, targets, ntargets);
    if (!members) return PMIX_ERR_BAD_PARAM;
    session->connection().Send(local::SignalRanks{*members, signal}, done);
    return PMIX_SUCCESS;
  }
  const std::optional<local::CleanUpLater> request = CleanUpIn({info, ninfo});
  if (!request) return PMIX_ERR_NOT_SUPPORTED;
  if (request->paths.empty()) return PMIX_ERR_BAD_PARAM;
  session->connection().Send(*request, done);
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Job_control(const pmix_proc_t targets[], size_t ntargets,
                               const pmix_info_t info[], size_t ninfo, pmix_info_t** results,
                               size_t* nresults) {
  return BlockForResults(results, nresults,
                         std::bind_front(PMIx_Job_control_nb, targets, ntargets, info, ninfo));
}

pmix_status_t PMIx_Allocation_request_nb(pmix_alloc_directive_t directive, pmix_info_t* info,
                                         size_t ninfo, pmix_info_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  const Directives directives(info, ninfo);
  if (directive > PMIX_ALLOC_REAQUIRE ||
      directives.RequireOtherThan({PMIX_ALLOC_NUM_CPUS, PMIX_ALLOC_NUM_NODES})) {
    return PMIX_ERR_NOT_SUPPORTED;
  }
  const auto count = [&](const char* key) {
    return static_cast<uint32_t>(
        std::min<uint64_t>(directives.Number(key).value_or(0), UINT32_MAX));
  };
  const local::Allocate request{count(PMIX_ALLOC_NUM_CPUS), count(PMIX_ALLOC_NUM_NODES),
                                directive == PMIX_ALLOC_RELEASE};
  session->connection().Send(request, [callback, data](Answer& answer) {
    Results results;
    if (answer.status == PMIX_SUCCESS)
      results.Add(PMIX_ALLOC_NODE_LIST, answer.payload.c_str(), PMIX_STRING);
    results.HandTo(callback, answer.status, data);
  });
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Allocation_request(pmix_alloc_directive_t directive, pmix_info_t* info,
                                      size_t ninfo, pmix_info_t** results, size_t* nresults) {
  return BlockForResults(results, nresults,
                         std::bind_front(PMIx_Allocation_request_nb, directive, info, ninfo));
}

}  // extern "C"
}  // namespace muster::shim
