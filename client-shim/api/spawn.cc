// Spawn, connect and disconnect.

#include <pmix.h>

#include "client-shim/api/arguments.h"
#include "client-shim/api/spawn_directives.h"
#include "client-shim/values/packing.h"

namespace muster::shim {
namespace {

pmix_status_t Join(Data::Also how, const pmix_proc_t procs[], size_t nprocs,
                   const Directives& directives, pmix_op_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  const auto members = MembersOf(*session, procs, nprocs);
  if (procs == nullptr || nprocs == 0 || !members) return PMIX_ERR_BAD_PARAM;
  session->data().Fence({*members, /*collect=*/how == Data::Also::kConnect, directives.TimeoutMs()},
                        how, StatusTo(callback, data));
  return PMIX_SUCCESS;
}

}  // namespace

extern "C" {

pmix_status_t PMIx_Spawn_nb(const pmix_info_t info[], size_t ninfo, const pmix_app_t apps[],
                            size_t napps, pmix_spawn_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  if (apps == nullptr || napps == 0) return PMIX_ERR_BAD_PARAM;
  local::Spawn spawn;
  if (const pmix_status_t status = ReadSpawn(*session, {info, ninfo}, {apps, napps}, spawn))
    return status;
  session->connection().Send(spawn, [raw = session.get(), callback, data](Answer& answer) {
    const bool failed = answer.status != PMIX_SUCCESS;
    // MPI has one error for every failed spawn.
    if (failed) raw->Complain("spawn failed: " + answer.payload);
    pmix_proc_t child = MakeProc(failed ? "" : answer.payload, 0);
    if (callback != nullptr)
      callback(answer.status == PMIX_ERROR ? PMIX_ERR_JOB_FAILED_TO_LAUNCH : answer.status,
               child.nspace, data);
  });
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Spawn(const pmix_info_t info[], size_t ninfo, const pmix_app_t apps[],
                         size_t napps, pmix_nspace_t nspace) {
  const auto finish = [](pmix_status_t status, char* child, void* data) {
    if (void* out = static_cast<Completion*>(data)->results)
      LoadText(static_cast<char*>(out), PMIX_MAX_NSLEN, child);
    Completion::Finish(status, data);
  };
  return Block([&](Completion* completion) {
    completion->results = nspace;
    return PMIx_Spawn_nb(info, ninfo, apps, napps, finish, completion);
  });
}

pmix_status_t PMIx_Connect_nb(const pmix_proc_t procs[], size_t nprocs, const pmix_info_t info[],
                              size_t ninfo, pmix_op_cbfunc_t callback, void* data) {
  return Join(Data::Also::kConnect, procs, nprocs, {info, ninfo}, callback, data);
}

pmix_status_t PMIx_Connect(const pmix_proc_t procs[], size_t nprocs, const pmix_info_t info[],
                           size_t ninfo) {
  return Block(std::bind_front(PMIx_Connect_nb, procs, nprocs, info, ninfo, Completion::Finish));
}

pmix_status_t PMIx_Disconnect_nb(const pmix_proc_t procs[], size_t nprocs, const pmix_info_t info[],
                                 size_t ninfo, pmix_op_cbfunc_t callback, void* data) {
  return Join(Data::Also::kDisconnect, procs, nprocs, {info, ninfo}, callback, data);
}

pmix_status_t PMIx_Disconnect(const pmix_proc_t procs[], size_t nprocs, const pmix_info_t info[],
                              size_t ninfo) {
  return Block(std::bind_front(PMIx_Disconnect_nb, procs, nprocs, info, ninfo, Completion::Finish));
}

}  // extern "C"
}  // namespace muster::shim
