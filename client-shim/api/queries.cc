// Queries. Each is answered from the descriptions of the user's running jobs.

#include <pmix.h>

#include <algorithm>
#include <array>

#include "client-shim/api/arguments.h"

namespace muster::shim {
namespace {

struct Query {
  std::string key;
  std::string nspace;  // Its qualifiers, or empty.
  std::string process_set;
};

struct World {
  std::vector<local::Listing> jobs;
  std::string own_node;
};

void AddList(const char* key, const std::vector<std::string>& items, Results& results) {
  std::string list;
  for (const std::string& item : items) list.append(list.empty() ? "" : ",").append(item);
  results.Add(key, list.c_str(), PMIX_STRING);
}

template <class T>
void AddArray(const std::string& key, pmix_data_type_t type, std::vector<T>& items,
              Results& results) {
  const pmix_data_array_t array{type, items.size(), items.data()};
  if (!items.empty()) results.Add(key.c_str(), &array, PMIX_DATA_ARRAY);
}

void Namespaces(const World& world, const Query& /*query*/, Results& results) {
  std::vector<std::string> nspaces;
  nspaces.reserve(world.jobs.size());
  for (const auto& [job, pids] : world.jobs) nspaces.push_back(job.nspace);
  AddList(PMIX_QUERY_NAMESPACES, nspaces, results);
}

void ProcessTable(const World& world, const Query& query, Results& results) {
  std::vector<pmix_proc_info_t> table;
  std::vector<std::string> nodes;
  for (const auto& [job, pids] : world.jobs) {
    if (job.nspace != query.nspace) continue;
    nodes = job.nodes.All();
    for (Rank rank = 0; rank < job.size(); ++rank) {
      std::string& node = nodes[Number(job.map.NodeOf(rank))];
      if (query.key == PMIX_QUERY_LOCAL_PROC_TABLE && node != world.own_node) continue;
      table.push_back({.proc = MakeProc(job.nspace, rank),
                       .hostname = node.data(),
                       .executable_name =
                           const_cast<char*>(job.apps[job.AppIndexOf(rank)].argv.front().c_str()),
                       .pid = pids[rank],
                       .state = pmix_proc_state_t(pids[rank] == 0 ? PMIX_PROC_STATE_UNDEF
                                                                  : PMIX_PROC_STATE_RUNNING)});
    }
  }
  AddArray(query.key, PMIX_PROC_INFO, table, results);
}

// Open MPI 5 asks for the number, and reads only the names.
void ProcessSets(const World& world, const Query& query, Results& results) {
  std::vector<std::string> names;
  for (const auto& [job, pids] : world.jobs) {
    for (const AppInfo& app : job.apps) {
      const bool known = std::find(names.begin(), names.end(), app.process_set) != names.end();
      if (!app.process_set.empty() && !known) names.push_back(app.process_set);
    }
  }
  const size_t count = names.size();
  if (query.key == PMIX_QUERY_NUM_PSETS) results.Add(PMIX_QUERY_NUM_PSETS, &count, PMIX_SIZE);
  if (query.key == PMIX_QUERY_PSET_NAMES || count > 0)
    AddList(PMIX_QUERY_PSET_NAMES, names, results);
}

void Membership(const World& world, const Query& query, Results& results) {
  std::vector<pmix_proc_t> members;
  for (const auto& [job, pids] : world.jobs) {
    for (const AppInfo& app : job.apps) {
      if (app.process_set.empty() || app.process_set != query.process_set) continue;
      for (Rank rank = app.first_rank; rank < app.first_rank + app.size; ++rank)
        members.push_back(MakeProc(job.nspace, rank));
    }
  }
  AddArray(query.key, PMIX_PROC, members, results);
}

// PMIX_QUERY_STABLE_ABI_VERSION and PMIX_QUERY_PROVISIONAL_ABI_VERSION, which may be asked before
// init.
constexpr std::array<std::string_view, 2> kAbiKeys = {"pmix.qry.stabiver", "pmix.qry.prabiver"};

void AbiVersion(const World& /*world*/, const Query& query, Results& results) {
  results.Add(query.key.c_str(), "1.0", PMIX_STRING);
}

using Answerer = void (*)(const World&, const Query&, Results&);

// Null if the key is not served.
Answerer AnswererOf(std::string_view key) {
  constexpr std::array<std::pair<std::string_view, Answerer>, 8> kAnswerers = {
      {{kAbiKeys[0], AbiVersion},
       {kAbiKeys[1], AbiVersion},
       {PMIX_QUERY_NAMESPACES, Namespaces},
       {PMIX_QUERY_PROC_TABLE, ProcessTable},
       {PMIX_QUERY_LOCAL_PROC_TABLE, ProcessTable},
       {PMIX_QUERY_NUM_PSETS, ProcessSets},
       {PMIX_QUERY_PSET_NAMES, ProcessSets},
       {PMIX_QUERY_PSET_MEMBERSHIP, Membership}}};
  for (const auto& [known, answerer] : kAnswerers) {
    if (known == key) return answerer;
  }
  return nullptr;
}

void AnswerAll(const World& world, const std::vector<Query>& queries, pmix_info_cbfunc_t callback,
               void* data) {
  Results results;
  size_t unknown = 0;
  for (const Query& query : queries) {
    const Answerer answerer = AnswererOf(query.key);
    answerer == nullptr ? void(++unknown) : answerer(world, query, results);
  }
  const pmix_status_t found = unknown == 0 ? PMIX_SUCCESS : PMIX_ERR_PARTIAL_SUCCESS;
  results.HandTo(callback, results.empty() ? PMIX_ERR_NOT_FOUND : found, data);
}

}  // namespace

extern "C" {

pmix_status_t PMIx_Query_info_nb(pmix_query_t given[], size_t count, pmix_info_cbfunc_t callback,
                                 void* data) {
  const auto session = Session::Current();
  if (given == nullptr || count == 0) return PMIX_ERR_BAD_PARAM;
  std::vector<Query> queries;
  for (const pmix_query_t& query : std::span(given, count)) {
    const Directives qualifiers(query.qualifiers, query.nqual);
    for (std::string& key : StringsOf(query.keys)) {
      if (!session && std::ranges::count(kAbiKeys, key) == 0) return PMIX_ERR_INIT;
      queries.push_back(
          {std::move(key),
           std::string(
               qualifiers.String(PMIX_NSPACE).value_or(session ? session->NspaceOf(nullptr) : "")),
           std::string(qualifiers.String(PMIX_PSET_NAME).value_or(""))});
    }
  }
  if (std::ranges::none_of(queries, AnswererOf, &Query::key)) return PMIX_ERR_NOT_SUPPORTED;
  if (!session) return AnswerAll({}, queries, callback, data), PMIX_SUCCESS;
  session->connection().Send(local::ListJobs{}, [queries, node = session->data().own_node(),
                                                 callback, data](Answer& answer) {
    if (answer.status != PMIX_SUCCESS) return Results().HandTo(callback, answer.status, data);
    const auto jobs = Decode<std::vector<local::Listing>>(answer.payload);
    AnswerAll({jobs.value_or(std::vector<local::Listing>()), node}, queries, callback, data);
  });
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Query_info(pmix_query_t queries[], size_t count, pmix_info_t** results,
                              size_t* nresults) {
  return BlockForResults(results, nresults, std::bind_front(PMIx_Query_info_nb, queries, count));
}

}  // extern "C"
}  // namespace muster::shim
