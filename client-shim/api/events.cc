// Registering for events and raising them.

#include <pmix.h>

#include "client-shim/api/arguments.h"
#include "client-shim/client/session.h"
#include "client-shim/values/memory.h"
#include "client-shim/values/packing.h"

namespace muster::shim {
namespace {

std::optional<std::vector<local::Members>> AudienceOf(Session& session, pmix_data_range_t range,
                                                      const Directives& directives) {
  if (range == PMIX_RANGE_SESSION || range == PMIX_RANGE_GLOBAL || range == PMIX_RANGE_UNDEF)
    return std::vector<local::Members>();
  if (range == PMIX_RANGE_NAMESPACE) return MembersOf(session, nullptr, 0);
  const pmix_proc_t neighbours = MakeProc(session.self().nspace, PMIX_RANK_LOCAL_PEERS);
  if (range == PMIX_RANGE_LOCAL) return MembersOf(session, &neighbours, 1);
  const pmix_value_t* named = directives.Find(PMIX_EVENT_CUSTOM_RANGE);
  if (range != PMIX_RANGE_CUSTOM || named == nullptr || named->data.ptr == nullptr)
    return std::nullopt;
  if (named->type == PMIX_PROC) return MembersOf(session, named->data.proc, 1);
  if (named->type != PMIX_DATA_ARRAY || named->data.darray->type != PMIX_PROC) return std::nullopt;
  return MembersOf(session, static_cast<pmix_proc_t*>(named->data.darray->array),
                   named->data.darray->size);
}

}  // namespace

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
  // Open MPI waits for the callback whatever this call returns.
  if (callback != nullptr)
    session->connection().Post([=] { callback(id < 0 ? id : PMIX_SUCCESS, id, data); });
  session->events().DeliverUnheard();
  return callback == nullptr ? id : PMIX_SUCCESS;
}

pmix_status_t PMIx_Deregister_event_handler(size_t id, pmix_op_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  const pmix_status_t status = session->events().Deregister(id);
  // Handlers run on the connection's thread. The caller may free what its own uses once it is told.
  Connection& connection = session->connection();
  if (callback != nullptr) {
    connection.Post([=] { callback(status, data); });
    return PMIX_SUCCESS;
  }
  if (!connection.OnOwnThread())
    connection.Await([&](std::function<void()> finish) { connection.Post(std::move(finish)); });
  return status;
}

pmix_status_t PMIx_Notify_event(pmix_status_t code, const pmix_proc_t* source,
                                pmix_data_range_t range, const pmix_info_t info[], size_t ninfo,
                                pmix_op_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  if (range == PMIX_RANGE_RM) return PMIX_ERR_NOT_SUPPORTED;
  if (source == nullptr) source = &session->self();
  Event event{.code = code,
              .nspace = std::string(NspaceView(source->nspace)),
              .rank = source->rank,
              .info_count = static_cast<uint32_t>(info == nullptr ? 0 : ninfo)};
  if (const pmix_status_t status = Pack(event.packed_info, PMIX_INFO, info, event.info_count)) {
    return status;
  }
  if (range != PMIX_RANGE_PROC_LOCAL) {
    const auto audience = AudienceOf(*session, range, {info, ninfo});
    return audience ? SendFor(*session, local::Notify{event, *audience}, callback, data)
                    : PMIX_ERR_BAD_PARAM;
  }
  session->events().Deliver(std::move(event), [callback, data] {
    if (callback != nullptr) callback(PMIX_SUCCESS, data);
  });
  return PMIX_SUCCESS;
}

}  // extern "C"
}  // namespace muster::shim
