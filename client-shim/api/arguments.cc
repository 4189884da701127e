#include "client-shim/api/arguments.h"

#include <pmix.h>

#include "client-shim/values/packing.h"

namespace muster::shim {

std::optional<std::vector<local::Members>> MembersOf(Session& session, const pmix_proc_t* procs,
                                                     size_t count) {
  const JobInfo& own = session.data().own_job();
  if (procs == nullptr || count == 0) return std::vector<local::Members>{{own.nspace, kAllRanks}};
  std::vector<local::Members> members;
  for (const pmix_proc_t& proc : session.groups().Expand({procs, count})) {
    const std::string nspace(session.NspaceOf(proc.nspace));
    if (proc.rank == PMIX_RANK_WILDCARD) {
      members.push_back({nspace, kAllRanks});
    } else if (proc.rank == PMIX_RANK_LOCAL_PEERS && nspace == own.nspace) {
      const RankSet peers = own.RanksOn(session.data().own_node());
      for (const RankRange& range : peers.ranges()) members.push_back({nspace, range});
    } else if (proc.rank >= PMIX_RANK_VALID) {
      return std::nullopt;
    } else if (!members.empty() && members.back().nspace == nspace &&
               members.back().ranks.end == proc.rank) {
      ++members.back().ranks.end;
    } else {
      members.push_back({nspace, {proc.rank, proc.rank + 1}});
    }
  }
  return members;
}

std::vector<std::string> StringsOf(char* const* list) {
  std::vector<std::string> strings;
  for (; list != nullptr && *list != nullptr; ++list) strings.emplace_back(*list);
  return strings;
}

void Results::Add(const char* key, const void* data, pmix_data_type_t type) {
  PMIx_Info_load(&infos_.emplace_back(), key, data, type);
}

void Results::HandTo(pmix_info_cbfunc_t callback, pmix_status_t status, void* data) {
  auto* kept = new std::vector<pmix_info_t>(std::move(infos_));
  const auto release = [](void* owned) {
    const std::unique_ptr<std::vector<pmix_info_t>> infos(
        static_cast<std::vector<pmix_info_t>*>(owned));
    Destruct(PMIX_INFO, infos->data(), infos->size());
  };
  return callback == nullptr ? release(kept)
                             : callback(status, kept->data(), kept->size(), data, release, kept);
}

pmix_status_t BlockForResults(
    pmix_info_t** results, size_t* count,
    const std::function<pmix_status_t(pmix_info_cbfunc_t, void*)>& start) {
  const auto finish = [](pmix_status_t status, pmix_info_t* infos, size_t size, void* data,
                         pmix_release_cbfunc_t release, void* release_data) {
    auto& copies = *static_cast<pmix_data_array_t*>(static_cast<Completion*>(data)->results);
    copies = {PMIX_INFO, size, Create(PMIX_INFO, size)};
    Copy(PMIX_INFO, copies.array, infos, size);
    release(release_data);
    Completion::Finish(status, data);
  };
  pmix_data_array_t copies{};
  const pmix_status_t status = Block([&](Completion* completion) {
    completion->results = &copies;
    return start(finish, completion);
  });
  if (results == nullptr || count == nullptr) {
    Destruct(PMIX_DATA_ARRAY, &copies);
  } else {
    *results = static_cast<pmix_info_t*>(copies.array);
    *count = copies.size;
  }
  return status;
}

}  // namespace muster::shim
