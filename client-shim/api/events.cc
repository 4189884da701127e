// Registering for events and raising them.

#include <pmix.h>

#include "client-shim/api/blocking.h"
#include "client-shim/client/session.h"
#include "client-shim/values/packing.h"

namespace muster::shim {
extern "C" {

// Without a callback, the result is the handler's id.
pmix_status_t PMIx_Register_event_handler(pmix_status_t codes[], size_t ncodes, pmix_info_t info[],
                                          size_t ninfo, pmix_notification_fn_t handler,
                                          pmix_hdlr_reg_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  if (handler == nullptr) return PMIX_ERR_BAD_PARAM;
  if (codes == nullptr) ncodes = 0;
  const int id = session->events().Register({codes, codes + ncodes}, {info, ninfo}, handler);
  if (callback == nullptr) return id;
  // Open MPI waits for the callback whatever this call returns.
  session->connection().Post([=] { callback(id < 0 ? id : PMIX_SUCCESS, id, data); });
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Deregister_event_handler(size_t id, pmix_op_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  const pmix_status_t status = session->events().Deregister(id);
  if (callback == nullptr) return status;
  session->connection().Post([=] { callback(status, data); });
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Notify_event(pmix_status_t code, const pmix_proc_t* source,
                                pmix_data_range_t range, const pmix_info_t info[], size_t ninfo,
                                pmix_op_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  if (range != PMIX_RANGE_PROC_LOCAL) return PMIX_ERR_NOT_SUPPORTED;
  Event event{.code = code,
              .source = source == nullptr ? session->self() : *source,
              .info_count = static_cast<uint32_t>(info == nullptr ? 0 : ninfo)};
  if (const pmix_status_t status = Pack(event.packed_info, PMIX_INFO, info, event.info_count)) {
    return status;
  }
  session->events().Deliver(std::move(event), [callback, data] {
    if (callback != nullptr) callback(PMIX_SUCCESS, data);
  });
  return PMIX_SUCCESS;
}

}  // extern "C"
}  // namespace muster::shim
