// Job control: registering files for the runtime to remove.

#include <pmix.h>

#include "client-shim/api/blocking.h"
#include "client-shim/client/session.h"
#include "client-shim/values/memory.h"

namespace muster::shim {
namespace {

using local::Litter;

// Each directive is a list of paths with commas between.
void AddPaths(const pmix_value_t& list, Litter litter, local::CleanUpLater& request) {
  std::string_view rest = list.type == PMIX_STRING ? View(list.data.string) : "";
  while (!rest.empty()) {
    const size_t comma = std::min(rest.find(','), rest.size());
    litter.path = rest.substr(0, comma);
    if (comma > 0) request.litter.push_back(litter);
    rest.remove_prefix(std::min(comma + 1, rest.size()));
  }
}

// Returns nothing if the directives ask for anything but a clean-up.
std::optional<local::CleanUpLater> CleanUpIn(const Directives& directives) {
  const Litter directory{.kind = directives.Flag(PMIX_CLEANUP_RECURSIVE) ? Litter::Kind::kTree
                                                                         : Litter::Kind::kDirectory,
                         .keep_top = directives.Flag(PMIX_CLEANUP_LEAVE_TOPDIR)};
  local::CleanUpLater request;
  for (const pmix_info_t& info : directives.all()) {
    const std::string_view key = KeyView(info.key);
    if (key == PMIX_REGISTER_CLEANUP) {
      AddPaths(info.value, {.kind = Litter::Kind::kFile}, request);
    } else if (key == PMIX_REGISTER_CLEANUP_DIR) {
      AddPaths(info.value, directory, request);
    } else if (key == PMIX_CLEANUP_IGNORE) {
      AddPaths(info.value, {.kind = Litter::Kind::kSpared}, request);
    } else if (key != PMIX_CLEANUP_RECURSIVE && key != PMIX_CLEANUP_LEAVE_TOPDIR) {
      return std::nullopt;
    }
  }
  return request;
}

}  // namespace

extern "C" {

pmix_status_t PMIx_Job_control_nb(const pmix_proc_t /*targets*/[], size_t /*ntargets*/,
                                  const pmix_info_t info[], size_t ninfo,
                                  pmix_info_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  const std::optional<local::CleanUpLater> request = CleanUpIn({info, ninfo});
  if (!request) return PMIX_ERR_NOT_SUPPORTED;
  if (request->litter.empty()) return PMIX_ERR_BAD_PARAM;
  session->connection().Send(*request, [callback, data](Answer& answer) {
    if (callback != nullptr) callback(answer.status, nullptr, 0, data, nullptr, nullptr);
  });
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Job_control(const pmix_proc_t targets[], size_t ntargets,
                               const pmix_info_t info[], size_t ninfo, pmix_info_t** results,
                               size_t* nresults) {
  if (results != nullptr) *results = nullptr;
  if (nresults != nullptr) *nresults = 0;
  const auto finish = [](pmix_status_t status, pmix_info_t* /*info*/, size_t /*ninfo*/,
                         void* completion, pmix_release_cbfunc_t /*release*/,
                         void* /*release_data*/) { Completion::Finish(status, completion); };
  return Block([&](Completion* completion) {
    return PMIx_Job_control_nb(targets, ntargets, info, ninfo, finish, completion);
  });
}

}  // extern "C"
}  // namespace muster::shim
