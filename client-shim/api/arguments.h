// What several PMIx calls take and give in the same form.
#pragma once

#include <pmix_common.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client-shim/api/blocking.h"
#include "client-shim/client/session.h"

namespace muster::shim {

// No processes means the caller's whole job, and the name of a group its members. Nothing if a rank
// is one of the special ones that no set can hold.
std::optional<std::vector<local::Members>> MembersOf(Session& session, const pmix_proc_t* procs,
                                                     size_t count);

// A list that ends in a null pointer, and may be one.
std::vector<std::string> StringsOf(char* const* list);

// Passes an answer's status to `callback`, which may be null.
inline Connection::Done StatusTo(pmix_op_cbfunc_t callback, void* data) {
  return [callback, data](Answer& answer) {
    if (callback != nullptr) callback(answer.status, data);
  };
}

// Sends a request whose answer is only a status.
template <class Request>
pmix_status_t SendFor(Session& session, const Request& request, pmix_op_cbfunc_t callback,
                      void* data) {
  session.connection().Send(request, StatusTo(callback, data));
  return PMIX_SUCCESS;
}

// The infos that a call answers with.
class Results {
 public:
  void Add(const char* key, const void* data, pmix_data_type_t type);
  bool empty() const { return infos_.empty(); }

  // They last until the callback's own release function is called.
  void HandTo(pmix_info_cbfunc_t callback, pmix_status_t status, void* data);

 private:
  std::vector<pmix_info_t> infos_;
};

// The blocking form of a call that answers with infos. The caller frees them; it may pass nulls.
pmix_status_t BlockForResults(pmix_info_t** results, size_t* count,
                              const std::function<pmix_status_t(pmix_info_cbfunc_t, void*)>& start);

}  // namespace muster::shim
