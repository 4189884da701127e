#include "agent/gateway/gateway.h"

#include <fcntl.h>

#include <thread>

#include "agent/gateway/collectives.h"
#include "agent/keeper/protocol.h"
#include "client-shim/api/arguments.h"
#include "client-shim/values/directives.h"
#include "client-shim/values/memory.h"
#include "common/base/posix.h"

namespace muster::gateway {
namespace {

using Acting = shim::Session::Acting;

struct State {
  const keeper::GatewayBrief brief;
  JobRegistry jobs;
  Ranks ranks;
  Collectives collectives{brief, jobs, ranks};
};

// The library's callbacks have no place for it. It lasts until the shepherd kills the process.
State* state = nullptr;

// Makes a call of the shim in a rank's name.
template <auto function, class... Arguments>
pmix_status_t As(const pmix_proc_t* proc, Arguments... arguments) {
  const Acting acting(state->ranks.Find(proc->rank));
  return function(arguments...);
}

Collectives::DoneWithBytes Answering(pmix_modex_cbfunc_t callback, void* data) {
  return [callback, data](pmix_status_t status, std::string bytes) {
    auto* kept = new std::string(std::move(bytes));
    callback(
        status, kept->empty() ? nullptr : kept->data(), kept->size(), data,
        [](void* owned) { delete static_cast<std::string*>(owned); }, kept);
  };
}

// Each rank's session hears an event for that rank alone.
void PassOnEvent(size_t /*id*/, pmix_status_t code, const pmix_proc_t* source, pmix_info_t* infos,
                 size_t count, pmix_info_t* /*results*/, size_t /*nresults*/,
                 pmix_event_notification_cbfunc_fn_t done, void* data) {
  const auto* session = static_cast<shim::Session*>(infos[count - 1].value.data.ptr);
  // OpenPMIx has itself told the ranks here of what one of them has raised.
  const bool raised_here = shim::NspaceView(source->nspace) == state->brief.job.nspace &&
                           source->rank < state->brief.job.size() &&
                           state->brief.job.NodeNameOf(source->rank) == state->brief.node &&
                           shim::Directives(infos, count).Find(PMIX_EXIT_CODE) == nullptr;
  if (raised_here) return done(PMIX_EVENT_ACTION_COMPLETE, nullptr, 0, nullptr, nullptr, data);
  auto passed = std::make_shared<std::vector<pmix_info_t>>(infos, infos + count - 1);
  pmix_info_t& range = passed->emplace_back(
      pmix_info_t{.key = PMIX_EVENT_CUSTOM_RANGE, .value = {.type = PMIX_PROC}});
  range.value.data.proc = const_cast<pmix_proc_t*>(&session->self());
  passed->push_back({.key = "pmix.srvr.internal.notify",
                     .value = {.type = PMIX_BOOL, .data = {.flag = true}}});  // Not back to us.
  Require(OpenPmix::Get().notify_event(
              code, source, PMIX_RANGE_CUSTOM, passed->data(), passed->size(), Call,
              Keep([passed, done, data](pmix_status_t /*status*/) {
                done(PMIX_EVENT_ACTION_COMPLETE, nullptr, 0, nullptr, nullptr, data);
              })),
          "pass on an event");
}

std::string MarkOf(const pmix_proc_t& proc) {
  return keeper::FinalizedMark(GetEnv(local::kJobDirectoryVariable), proc.rank);
}

pmix_status_t OnConnected(const pmix_proc_t* proc, void* /*object*/, pmix_op_cbfunc_t /*callback*/,
                          void* /*data*/) {
  // One that was started again has left its session open.
  if (const Ranks::Handle old = state->ranks.Find(proc->rank)) old->Disconnect();
  unlink(MarkOf(*proc).c_str());
  local::Hello hello = shim::HelloFromEnvironment();
  hello.rank = proc->rank;
  Ranks::Handle session;
  if (shim::Session::Connect(hello, session) != PMIX_SUCCESS) Die("the agent has refused a rank");
  state->ranks.Set(proc->rank, session);
  state->collectives.WatchForCommit(proc->rank);
  pmix_info_t self;
  PMIx_Info_load(&self, PMIX_EVENT_RETURN_OBJECT, session.get(), PMIX_POINTER);
  As<PMIx_Register_event_handler>(proc, nullptr, size_t{0}, &self, size_t{1}, PassOnEvent, nullptr,
                                  nullptr);
  return PMIX_OPERATION_SUCCEEDED;
}

pmix_status_t OnFinalized(const pmix_proc_t* proc, void* /*object*/, pmix_op_cbfunc_t callback,
                          void* data) {
  const Ranks::Handle session = state->ranks.Find(proc->rank);
  if (!session) return PMIX_OPERATION_SUCCEEDED;
  state->ranks.Set(proc->rank, nullptr);
  WriteNewFile(MarkOf(*proc), "", 0600);
  session->connection().SignOff(
      [callback, data](const shim::Answer& /*answer*/) { callback(PMIX_SUCCESS, data); });
  return PMIX_SUCCESS;
}

pmix_status_t OnAbort(const pmix_proc_t* proc, void* /*object*/, int status, const char message[],
                      pmix_proc_t procs[], size_t nprocs, pmix_op_cbfunc_t callback, void* data) {
  callback(As<PMIx_Abort>(proc, status, message, procs, nprocs), data);
  return PMIX_SUCCESS;
}

pmix_status_t OnFence(const pmix_proc_t procs[], size_t nprocs, const pmix_info_t info[],
                      size_t ninfo, char* bytes, size_t size, pmix_modex_cbfunc_t callback,
                      void* data) {
  const bool collect = shim::Directives(info, ninfo).Flag(PMIX_COLLECT_DATA);
  state->collectives.Fence({procs, nprocs},
                           collect ? std::optional(std::string(bytes, size)) : std::nullopt,
                           Answering(callback, data));
  std::free(bytes);
  return PMIX_SUCCESS;
}

pmix_status_t OnFetch(const pmix_proc_t* proc, const pmix_info_t info[], size_t ninfo,
                      pmix_modex_cbfunc_t callback, void* data) {
  constexpr int64_t kPatienceSeconds = 3;
  const shim::Directives directives(info, ninfo);
  const std::string_view key = directives.String(PMIX_REQUIRED_KEY).value_or("");
  const bool may_come = !key.starts_with("pmix") && !directives.Flag(PMIX_IMMEDIATE);
  const std::chrono::seconds patience(directives.Number(PMIX_TIMEOUT).value_or(kPatienceSeconds));
  state->collectives.Fetch(
      *proc, {std::string(may_come ? key : ""), std::chrono::steady_clock::now() + patience}, data,
      Answering(callback, data));
  return PMIX_SUCCESS;
}

template <shim::Data::Also how>
pmix_status_t OnJoin(const pmix_proc_t procs[], size_t nprocs, const pmix_info_t /*info*/[],
                     size_t /*ninfo*/, pmix_op_cbfunc_t callback, void* data) {
  state->collectives.Join({procs, nprocs}, how,
                          [callback, data](pmix_status_t status) { callback(status, data); });
  return PMIX_SUCCESS;
}

pmix_status_t OnSpawn(const pmix_proc_t* proc, const pmix_info_t info[], size_t ninfo,
                      const pmix_app_t apps[], size_t napps, pmix_spawn_cbfunc_t callback,
                      void* data) {
  using Then = std::function<void(pmix_status_t, const std::string&)>;
  const auto spawned = [](pmix_status_t status, char* nspace, void* kept) {
    (*std::unique_ptr<Then>(static_cast<Then*>(kept)))(status, nspace);
  };
  auto then = std::make_unique<Then>(
      [rank = proc->rank, callback, data](pmix_status_t launched, const std::string& nspace) {
        // A child that is over already cannot be described, and was spawned all the same.
        const Done answer = [=](pmix_status_t /*described*/) {
          callback(launched, shim::MakeProc(nspace, 0).nspace, data);
        };
        const Ranks::Handle session = state->ranks.Find(rank);
        return launched == PMIX_SUCCESS && session ? state->jobs.Introduce(*session, nspace, answer)
                                                   : answer(launched);
      });
  // Gateways read each other's data only if they run the same library.
  std::vector<pmix_info_t> directives(info, info + ninfo);
  if (char* library = std::getenv(keeper::kRanksPmixVariable)) {
    const pmix_envar_t same{const_cast<char*>(keeper::kRanksPmixVariable), library};
    directives.push_back(
        {.key = PMIX_SET_ENVAR, .value = {.type = PMIX_ENVAR, .data = {.envar = same}}});
  }
  const pmix_status_t status = As<PMIx_Spawn_nb>(proc, directives.data(), directives.size(), apps,
                                                 napps, +spawned, then.get());
  if (status == PMIX_SUCCESS) std::ignore = then.release();
  return status;
}

pmix_status_t OnNotify(pmix_status_t code, const pmix_proc_t* source, pmix_data_range_t range,
                       pmix_info_t info[], size_t ninfo, pmix_op_cbfunc_t /*callback*/,
                       void* /*data*/) {
  const bool from_rank = source != nullptr &&
                         shim::NspaceView(source->nspace) == state->brief.job.nspace &&
                         state->ranks.Find(source->rank);
  if (!from_rank || range == PMIX_RANGE_PROC_LOCAL || range == PMIX_RANGE_LOCAL)
    return PMIX_OPERATION_SUCCEEDED;
  // OpenPMIx frees the callback's data without waiting for it.
  const pmix_op_cbfunc_t ignore = [](pmix_status_t /*status*/, void* /*data*/) {};
  const pmix_status_t status =
      As<PMIx_Notify_event>(source, code, source, range, info, ninfo, ignore, nullptr);
  return status == PMIX_SUCCESS ? PMIX_OPERATION_SUCCEEDED : status;
}

// A construct is a fence that carries the members' data. Each node works out the same context id.
pmix_status_t OnGroup(pmix_group_operation_t operation, char name[], const pmix_proc_t procs[],
                      size_t nprocs, const pmix_info_t info[], size_t ninfo,
                      pmix_info_cbfunc_t callback, void* data) {
  const bool constructs = operation == PMIX_GROUP_CONSTRUCT;
  // OpenPMIx 5.0 would otherwise ask twice, and free the request twice.
  if (!constructs && shim::Directives(info, ninfo).Flag(PMIX_GROUP_LOCAL_ONLY))
    return PMIX_OPERATION_SUCCEEDED;
  const pmix_value_t* own = shim::Directives(info, ninfo).Find(PMIX_GROUP_ENDPT_DATA);
  const size_t context = state->collectives.NextContextId(name, {procs, nprocs});
  const auto answer = [=, members = std::vector(procs, procs + nprocs)](pmix_status_t status,
                                                                        std::string bytes) {
    const pmix_data_array_t membership{PMIX_PROC, members.size(),
                                       const_cast<pmix_proc_t*>(members.data())};
    const pmix_byte_object_t all{bytes.data(), bytes.size()};
    shim::Results results;
    if (constructs) results.Add(PMIX_GROUP_CONTEXT_ID, &context, PMIX_SIZE);
    if (constructs) results.Add(PMIX_GROUP_MEMBERSHIP, &membership, PMIX_DATA_ARRAY);
    if (constructs && !bytes.empty()) results.Add(PMIX_GROUP_ENDPT_DATA, &all, PMIX_BYTE_OBJECT);
    results.HandTo(callback, status, data);
  };
  state->collectives.Fence({procs, nprocs},
                           own == nullptr ? "" : std::string(own->data.bo.bytes, own->data.bo.size),
                           answer);
  return PMIX_SUCCESS;
}

// A rank that says why it is about to abort does not wait for the answer.
void OnLog(const pmix_proc_t* /*proc*/, const pmix_info_t entries[], size_t nentries,
           const pmix_info_t /*directives*/[], size_t /*ndirectives*/, pmix_op_cbfunc_t callback,
           void* data) {
  const std::string path = std::string(GetEnv(local::kJobDirectoryVariable)) + "/" +
                           std::string(keeper::kGatewayLogFile);
  const Fd log(open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  const std::optional<std::string_view> text =
      shim::Directives(entries, nentries).String(PMIX_LOG_STDERR);
  const bool is_written = text && write(log.get(), text->data(), text->size()) == std::ssize(*text);
  // OpenPMIx holds a lock now that the callback takes.
  if (callback != nullptr)
    std::thread(callback, is_written ? PMIX_SUCCESS : PMIX_ERR_NOT_SUPPORTED, data).detach();
}

pmix_server_module_t Module() {
  return {.client_connected = OnConnected,
          .client_finalized = OnFinalized,
          .abort = OnAbort,
          .fence_nb = OnFence,
          .direct_modex = OnFetch,
          .publish = As<PMIx_Publish_nb>,
          .lookup = As<PMIx_Lookup_nb>,
          .unpublish = As<PMIx_Unpublish_nb>,
          .spawn = OnSpawn,
          .connect = OnJoin<shim::Data::Also::kConnect>,
          .disconnect = OnJoin<shim::Data::Also::kDisconnect>,
          .notify_event = OnNotify,
          .query = [](pmix_proc_t* proc,
                      auto... rest) { return As<PMIx_Query_info_nb>(proc, rest...); },
          .log = OnLog,
          .allocate =
              [](const pmix_proc_t* proc, pmix_alloc_directive_t directive, const pmix_info_t* info,
                 size_t ninfo, pmix_info_cbfunc_t callback, void* data) {
                return As<PMIx_Allocation_request_nb>(
                    proc, directive, const_cast<pmix_info_t*>(info), ninfo, callback, data);
              },
          .job_control = As<PMIx_Job_control_nb>,
          .group = OnGroup};
}

void StartServer(const keeper::GatewayBrief& brief) {
  // Shared-memory stores differ between versions of PMIx. Every client can use this one.
  setenv("PMIX_MCA_gds", "hash", 1);
  // OpenPMIx packs an answer that had to wait in its own newest encoding, whatever the client's is.
  // So all are held to that of version 3, which is what Open MPI 4 brings.
  setenv("PMIX_MCA_bfrops", "v3", 1);
  // The agent must see each fence, to tell who is missing and to notice a rank that has left.
  setenv("PMIX_MCA_pmix_server_fence_localonly_opt", "0", 1);
  // These load OpenCL and X11, to find devices that nobody here asks about.
  setenv("HWLOC_PLUGINS_PATH", "/dev/null", 1);
  const std::string directory(GetEnv(local::kJobDirectoryVariable));
  setenv("HWLOC_XMLFILE", (directory + "/" + std::string(keeper::kTopologyFile)).c_str(), 1);

  const Rank rank = 0;
  std::array<pmix_info_t, 5> infos{};
  PMIx_Info_load(infos.data(), PMIX_SERVER_NSPACE,
                 keeper::GatewayNamespace(brief.job.nspace).c_str(), PMIX_STRING);
  PMIx_Info_load(&infos[1], PMIX_SERVER_RANK, &rank, PMIX_PROC_RANK);
  PMIx_Info_load(&infos[2], PMIX_SERVER_TMPDIR, directory.c_str(), PMIX_STRING);
  PMIx_Info_load(&infos[3], PMIX_SYSTEM_TMPDIR, directory.c_str(), PMIX_STRING);
  PMIx_Info_load(&infos[4], PMIX_HOSTNAME, brief.node.c_str(), PMIX_STRING);
  // Later versions read a longer table, and take a null for a callback that is not served.
  struct {
    pmix_server_module_t known = Module();
    std::array<void*, 64> later{};
  } module;
  Require(OpenPmix::Get().init(&module.known, infos.data(), infos.size()), "start its server");
}

}  // namespace

std::vector<std::string> Serve(const keeper::GatewayBrief& brief, segment::Reader& segment) {
  StartServer(brief);
  state = new State{brief, JobRegistry(brief, segment)};
  if (brief.job.nodes.size() > 1)
    std::thread(&Collectives::FollowCommits, &state->collectives).detach();
  const pmix_proc_t first =
      shim::MakeProc(brief.job.nspace, brief.job.RanksOn(brief.node).ranges().front().begin);
  char** entries = nullptr;
  Require(OpenPmix::Get().setup_fork(&first, &entries), "prepare the ranks' environment");
  std::vector<std::string> variables = shim::StringsOf(entries);
  std::erase_if(variables, [](const std::string& entry) {
    const bool offers_newer_encoding = entry.starts_with("PMIX_SERVER_URI") && entry[15] > '3';
    return !entry.starts_with("PMIX_") || offers_newer_encoding;
  });
  return variables;
}

}  // namespace muster::gateway
