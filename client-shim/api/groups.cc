// Groups. Constructing one is a fence that carries its context id, which the lowest member makes
// up.

#include <pmix.h>

#include <algorithm>
#include <atomic>

#include "client-shim/api/arguments.h"
#include "client-shim/values/packing.h"
#include "common/base/hash.h"

namespace muster::shim {
namespace {

struct Construction {
  Session* session;
  std::string name;
  std::vector<pmix_proc_t> members;
  local::Members leader;
  std::string key;  // Under which the leader posts the id.
  pmix_info_cbfunc_t callback;
  void* data;
};

// The job, the rank and a count make it unlike that of any other group that a member is in.
pmix_status_t PostContextId(Session& session, const std::string& key) {
  static constinit std::atomic<uint64_t> made = 0;
  const uint64_t job = Number(session.data().own_job().id) & 0xffff;
  const uint64_t id = job << 47 | uint64_t{session.self().rank} << 23 | (made++ % 0x7fffff + 1);
  pmix_value_t value{.type = PMIX_SIZE, .data = {.size = id}};
  const pmix_status_t status = PMIx_Put(PMIX_GLOBAL, key.c_str(), &value);
  return status == PMIX_SUCCESS ? PMIx_Commit() : status;
}

void FinishConstruction(const Construction& group, Finding context) {
  Results results;
  if (context.status == PMIX_SUCCESS) {
    group.session->groups().Add(group.name, group.members);
    const pmix_data_array_t members{PMIX_PROC, group.members.size(),
                                    const_cast<pmix_proc_t*>(group.members.data())};
    results.Add(PMIX_GROUP_CONTEXT_ID, &context.value->data.size, PMIX_SIZE);
    results.Add(PMIX_GROUP_MEMBERSHIP, &members, PMIX_DATA_ARRAY);
    Free(PMIX_VALUE, context.value, 1);
  }
  results.HandTo(group.callback, context.status, group.data);
}

}  // namespace

extern "C" {

pmix_status_t PMIx_Group_construct_nb(const char name[], const pmix_proc_t procs[], size_t nprocs,
                                      const pmix_info_t info[], size_t ninfo,
                                      pmix_info_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  const auto members = MembersOf(*session, procs, nprocs);
  if (View(name).empty() || nprocs == 0 || !members) return PMIX_ERR_BAD_PARAM;
  const local::Members leader =
      *std::min_element(members->begin(), members->end(), [](const auto& a, const auto& b) {
        return std::tie(a.nspace, a.ranks.begin) < std::tie(b.nspace, b.ranks.begin);
      });
  // The sum is the same in whatever order the members are listed.
  uint64_t identity = StableHash(name);
  for (const pmix_proc_t& proc : std::span(procs, nprocs))
    identity += StableHash(session->NspaceOf(proc.nspace), proc.rank);
  const std::string key = "muster.group." + std::to_string(identity) + "." +
                          std::to_string(session->groups().CountConstruct(identity));
  if (leader.nspace == session->NspaceOf(nullptr) && leader.ranks.begin == session->self().rank) {
    if (const pmix_status_t status = PostContextId(*session, key)) return status;
  }
  const Construction group{session.get(), name, {procs, procs + nprocs}, leader, key,
                           callback,      data};
  session->data().Fence({*members, /*collect=*/true, Directives(info, ninfo).TimeoutMs()},
                        Data::Also::kNothing, [group](Answer& answer) {
                          if (answer.status != PMIX_SUCCESS)
                            return FinishConstruction(group, {answer.status});
                          // Threads may begin two groups of one set in different orders, and so
                          // pass each other's fence.
                          group.session->data().Get({.nspace = group.leader.nspace,
                                                     .rank = group.leader.ranks.begin,
                                                     .key = group.key,
                                                     .must_wait = true},
                                                    std::bind_front(FinishConstruction, group));
                        });
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Group_construct(const char name[], const pmix_proc_t procs[], size_t nprocs,
                                   const pmix_info_t info[], size_t ninfo, pmix_info_t** results,
                                   size_t* nresults) {
  return BlockForResults(
      results, nresults,
      std::bind_front(PMIx_Group_construct_nb, name, procs, nprocs, info, ninfo));
}

// The runtime keeps nothing of a group, so there is nothing to wait for.
pmix_status_t PMIx_Group_destruct_nb(const char name[], const pmix_info_t /*info*/[],
                                     size_t /*ninfo*/, pmix_op_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  if (!session->groups().Remove(View(name))) return PMIX_ERR_NOT_FOUND;
  if (callback != nullptr) session->connection().Post([=] { callback(PMIX_SUCCESS, data); });
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Group_destruct(const char name[], const pmix_info_t info[], size_t ninfo) {
  return PMIx_Group_destruct_nb(name, info, ninfo, nullptr, nullptr);
}

}  // extern "C"
}  // namespace muster::shim
