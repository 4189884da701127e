// Spawn, connect and disconnect.

#include <pmix.h>

#include <array>
#include <cstdio>

#include "client-shim/api/arguments.h"
#include "client-shim/values/packing.h"

namespace muster::shim {
namespace {

using Changes = std::vector<local::EnvironmentChange>;

// Returns whether the directive is one that changes the environment.
bool ReadChange(const pmix_info_t& info, Changes& changes) {
  using Action = local::EnvironmentAction;
  constexpr std::array<std::pair<std::string_view, Action>, 5> kActions = {
      {{PMIX_SET_ENVAR, Action::kSet},
       {PMIX_ADD_ENVAR, Action::kAdd},
       {PMIX_UNSET_ENVAR, Action::kUnset},
       {PMIX_PREPEND_ENVAR, Action::kPrepend},
       {PMIX_APPEND_ENVAR, Action::kAppend}}};
  for (const auto& [key, action] : kActions) {
    if (key != KeyView(info.key)) continue;
    const pmix_envar_t& envar = info.value.data.envar;
    if (info.value.type == PMIX_STRING)
      changes.push_back({action, std::string(View(info.value.data.string))});
    if (info.value.type == PMIX_ENVAR) {
      changes.push_back({action, std::string(View(envar.envar)), std::string(View(envar.value)),
                         std::string(View(&envar.separator, 1))});
    }
    return true;
  }
  return false;
}

// Returns whether the directive is about how the job lives.
bool ReadLife(const pmix_info_t& info, local::Spawn& spawn) {
  const std::string_view key = KeyView(info.key);
  const bool flag = TruthOf(info.value) == PMIX_BOOL_TRUE;
  if (key == PMIX_JOB_RECOVERABLE) {
    spawn.recoverable = flag;
  } else if (key == PMIX_JOB_CONTINUOUS) {
    spawn.continuous = flag;
  } else if (key == PMIX_NOTIFY_COMPLETION) {
    spawn.notify = flag;
  } else if (key == PMIX_MAX_RESTARTS) {
    spawn.max_restarts = NumberIn(info.value).value_or(0);
  } else {
    // Every rank is provided for in every way, and output always goes to the first job's reader.
    return key == PMIX_PERSONALITY || key == PMIX_NON_PMI || key == PMIX_REQUESTOR_IS_TOOL;
  }
  return true;
}

std::string Absolute(std::string_view path) {
  if (path.starts_with('/')) return std::string(path);
  const std::unique_ptr<char, void (*)(void*)> here(get_current_dir_name(), std::free);
  return std::string(View(here.get())).append(path.empty() ? "" : "/").append(path);
}

pmix_status_t ReadApp(const Session& session, const pmix_app_t& given, const Directives& of_job,
                      local::Spawn& spawn) {
  const Directives directives(given.info, given.ninfo);
  const auto either = [&](const char* key, std::string_view otherwise) {
    return directives.String(key).value_or(of_job.String(key).value_or(otherwise));
  };
  local::SpawnApp app{.argv = StringsOf(given.argv),
                      .count = static_cast<uint32_t>(given.maxprocs),
                      .working_directory = Absolute(either(PMIX_WDIR, View(given.cwd))),
                      .hosts = std::string(either(PMIX_HOST, "")),
                      .process_set = std::string(either(PMIX_PSET_NAME, ""))};
  if (given.maxprocs < 0) return PMIX_ERR_BAD_PARAM;
  if (given.cmd != nullptr)
    (app.argv.empty() ? app.argv.emplace_back() : app.argv.front()) = given.cmd;
  for (const std::string& entry : StringsOf(given.env)) {
    const size_t equals = entry.find('=');
    if (equals != std::string::npos)
      app.environment.push_back(
          {.name = entry.substr(0, equals), .value = entry.substr(equals + 1)});
  }
  for (const pmix_info_t& info : directives.all()) {
    const std::string_view key = KeyView(info.key);
    if (key == PMIX_WDIR || key == PMIX_HOST || key == PMIX_PSET_NAME) continue;
    if (ReadChange(info, app.environment) || ReadLife(info, spawn)) continue;
    session.Complain(std::string("spawn does not know the directive ").append(key));
    if ((info.flags & PMIX_INFO_REQD) != 0) return PMIX_ERR_NOT_SUPPORTED;
  }
  spawn.apps.push_back(std::move(app));
  return PMIX_SUCCESS;
}

pmix_status_t ReadJob(const Directives& directives, local::Spawn& spawn) {
  for (const pmix_info_t& info : directives.all()) {
    if (ReadChange(info, spawn.environment) || ReadLife(info, spawn)) continue;
    const std::string_view key = KeyView(info.key);
    if (key == PMIX_WDIR || key == PMIX_HOST || key == PMIX_PSET_NAME) continue;
    if (key.starts_with("pmix") && (info.flags & PMIX_INFO_REQD) != 0)
      return PMIX_ERR_NOT_SUPPORTED;
    local::Datum& datum = spawn.data.emplace_back(local::Datum{std::string(key)});
    if (const pmix_status_t status = Pack(datum.value, PMIX_VALUE, &info.value)) return status;
  }
  return PMIX_SUCCESS;
}

pmix_status_t Join(Data::Also how, const pmix_proc_t procs[], size_t nprocs,
                   const Directives& directives, pmix_op_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  const auto members = MembersOf(*session, procs, nprocs);
  if (procs == nullptr || nprocs == 0 || !members) return PMIX_ERR_BAD_PARAM;
  session->data().Fence({*members, /*collect=*/how == Data::Also::kConnect, directives.TimeoutMs()},
                        how, [callback, data](Answer& answer) {
                          if (callback != nullptr) callback(answer.status, data);
                        });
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
  if (const pmix_status_t status = ReadJob({info, ninfo}, spawn)) return status;
  for (const pmix_app_t& app : std::span(apps, napps)) {
    if (const pmix_status_t status = ReadApp(*session, app, {info, ninfo}, spawn)) return status;
  }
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
