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
  std::vector<pmix_proc_t> members;  // The first is the leader.
  uint64_t id;                       // The same in all members.
  pmix_info_cbfunc_t callback;
  void* data;
};

// The job, the rank and a count make it unlike that of any other group that a member is in.
pmix_status_t PostContextId(Session& session, const std::string& key) {
  static constinit std::atomic<uint64_t> made = 0;
  const uint64_t job = Number(session.data().own_job().id) & 0xffff;
  const uint64_t id = job << 47 | uint64_t{session.self().rank} << 23 | (made++ % 0x7fffff + 1);
  pmix_value_t value{.type = PMIX_SIZE, .data = {.size = id}};
  return PMIx_Put(PMIX_GLOBAL, key.c_str(), &value);
}

// Each once and in order, however the caller has named them. None if a job is unknown.
std::vector<pmix_proc_t> ListMembers(const std::vector<local::Members>& named) {
  std::vector<pmix_proc_t> members;
  for (const auto& [nspace, ranks] : named) {
    const pmix_proc_t job = MakeProc(nspace, kWholeJob);
    pmix_value_t* size = nullptr;
    if (ranks == kAllRanks && PMIx_Get(&job, PMIX_JOB_SIZE, nullptr, 0, &size) != PMIX_SUCCESS)
      return {};
    for (Rank rank = ranks.begin; rank < (size == nullptr ? ranks.end : size->data.uint32); ++rank)
      members.push_back(MakeProc(nspace, rank));
    Free(PMIX_VALUE, size, 1);
  }
  const auto name = [](const pmix_proc_t& proc) {
    return std::pair(NspaceView(proc.nspace), proc.rank);
  };
  std::ranges::sort(members, {}, name);
  const auto same = [&](const pmix_proc_t& a, const pmix_proc_t& b) { return name(a) == name(b); };
  members.erase(std::unique(members.begin(), members.end(), same), members.end());
  return members;
}

// The others read it with the group's context id for a qualifier, or like any other key.
pmix_status_t PostOwnPart(const Construction& group, const Directives& directives) {
  const pmix_proc_t& leader = group.members.front();
  Session& session = *group.session;
  const bool leads =
      NspaceView(leader.nspace) == session.NspaceOf(nullptr) && leader.rank == session.self().rank;
  pmix_status_t status =
      leads ? PostContextId(session, Groups::KeyOf(group.id, PMIX_GROUP_CONTEXT_ID)) : PMIX_SUCCESS;
  const pmix_value_t* brought = directives.Find("pmix.grp.info");  // PMIX_GROUP_INFO
  const bool brings = brought != nullptr && brought->type == PMIX_DATA_ARRAY &&
                      brought->data.darray->type == PMIX_INFO;
  for (size_t at = 0; brings && at < brought->data.darray->size && status == PMIX_SUCCESS; ++at) {
    pmix_info_t& info = static_cast<pmix_info_t*>(brought->data.darray->array)[at];
    status = PMIx_Put(PMIX_GLOBAL, Groups::KeyOf(group.id, KeyView(info.key)).c_str(), &info.value);
    if (!KeyView(info.key).starts_with("pmix")) PMIx_Put(PMIX_GLOBAL, info.key, &info.value);
  }
  return status == PMIX_SUCCESS && (leads || brings) ? PMIx_Commit() : status;
}

void FinishConstruction(const Construction& group, Finding context) {
  Results results;
  if (context.status == PMIX_SUCCESS) {
    group.session->groups().Add(group.name, group.members, context.value->data.size, group.id);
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
  Construction group{session.get(), name, ListMembers(*members), StableHash(name), callback, data};
  if (group.members.empty()) return PMIX_ERR_NOT_FOUND;
  for (const pmix_proc_t& proc : group.members)
    group.id = StableHash(NspaceView(proc.nspace), group.id + proc.rank);
  group.id = StableHash(std::to_string(session->groups().CountConstruct(group.id)), group.id);
  if (const pmix_status_t status = PostOwnPart(group, {info, ninfo})) return status;
  session->data().Fence({*members, /*collect=*/true, Directives(info, ninfo).TimeoutMs()},
                        Data::Also::kNothing, [group](Answer& answer) {
                          if (answer.status != PMIX_SUCCESS)
                            return FinishConstruction(group, {answer.status});
                          // Threads may begin two groups of one set in different orders, and so
                          // pass each other's fence.
                          group.session->data().Get(
                              {.nspace = NspaceView(group.members[0].nspace),
                               .rank = group.members[0].rank,
                               .key = Groups::KeyOf(group.id, PMIX_GROUP_CONTEXT_ID),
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

pmix_status_t PMIx_Group_destruct_nb(const char name[], const pmix_info_t info[], size_t ninfo,
                                     pmix_op_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  const std::vector<pmix_proc_t> members = session->groups().Remove(View(name));
  if (members.empty()) return PMIX_ERR_NOT_FOUND;
  session->data().Fence({*MembersOf(*session, members.data(), members.size()), /*collect=*/false,
                         Directives(info, ninfo).TimeoutMs()},
                        Data::Also::kNothing, StatusTo(callback, data));
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Group_destruct(const char name[], const pmix_info_t info[], size_t ninfo) {
  return Block(std::bind_front(PMIx_Group_destruct_nb, name, info, ninfo, Completion::Finish));
}

}  // extern "C"
}  // namespace muster::shim
