#include "client-shim/api/spawn_directives.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "client-shim/api/arguments.h"
#include "client-shim/values/memory.h"
#include "client-shim/values/packing.h"
#include "common/base/mpi_libraries.h"
#include "common/base/posix.h"

namespace muster::shim {
namespace {

using Changes = std::vector<local::EnvironmentChange>;

struct Attribute {
  enum Kind {
    kOfJob,
    kOfApp,       // Given for the job, it is for each app that does not have its own.
    kFilesOfApp,  // The same, and its value lists files.
  };
  std::string_view key;
  std::string_view directive;  // Empty for one that asks for what is done anyway.
  Kind kind = kOfJob;
  std::string_view word;  // The directive's value, if the attribute is a flag.
};

constexpr std::array kAttributes = {
    Attribute{PMIX_HOST, "host", Attribute::kOfApp},
    Attribute{PMIX_HOSTFILE, "hostfile", Attribute::kFilesOfApp},
    Attribute{PMIX_ADD_HOST, "add-host", Attribute::kOfApp},
    Attribute{PMIX_ADD_HOSTFILE, "add-hostfile", Attribute::kFilesOfApp},
    Attribute{PMIX_PREFIX, "prefix", Attribute::kOfApp},
    Attribute{PMIX_WDIR, "wdir", Attribute::kOfApp},
    Attribute{PMIX_PRELOAD_BIN, "preload-binary", Attribute::kOfApp},
    Attribute{PMIX_PRELOAD_FILES, "preload-files", Attribute::kFilesOfApp},
    Attribute{PMIX_SET_SESSION_CWD, "set-cwd-to-session-dir", Attribute::kOfApp},
    Attribute{PMIX_PSET_NAME, "pset", Attribute::kOfApp},
    Attribute{PMIX_INDEX_ARGV, "index-argv-by-rank", Attribute::kOfApp},
    Attribute{PMIX_MAPPER, "mapper"},
    Attribute{PMIX_MAPBY, "map-by"},
    Attribute{PMIX_PPR, "ppr"},
    Attribute{PMIX_RANKBY, "rank-by"},
    Attribute{PMIX_BINDTO, "bind-to"},
    Attribute{PMIX_CPUS_PER_PROC, "cpus-per-rank"},
    Attribute{PMIX_CPU_LIST, "cpu-list"},
    Attribute{PMIX_NO_PROCS_ON_HEAD, "nolocal"},
    Attribute{PMIX_NO_OVERSUBSCRIBE, "nooversubscribe"},
    Attribute{PMIX_DISPLAY_MAP, "display-map"},
    Attribute{PMIX_REPORT_BINDINGS, "report-bindings"},
    Attribute{PMIX_JOB_RECOVERABLE, "recoverable"},
    Attribute{PMIX_JOB_CONTINUOUS, "continuous"},
    Attribute{PMIX_MAX_RESTARTS, "max-restarts"},
    Attribute{PMIX_NON_PMI, "pmi", Attribute::kOfJob, "none"},
    Attribute{PMIX_PERSONALITY},
    Attribute{PMIX_REQUESTOR_IS_TOOL},
    Attribute{PMIX_FWD_STDOUT},
    Attribute{PMIX_FWD_STDERR},
    Attribute{PMIX_TAG_OUTPUT, "output", Attribute::kOfJob, "tag"},
    Attribute{PMIX_IOF_TAG_OUTPUT, "output", Attribute::kOfJob, "tag"},
    Attribute{PMIX_TIMESTAMP_OUTPUT, "output", Attribute::kOfJob, "timestamp"},
    Attribute{PMIX_IOF_TIMESTAMP_OUTPUT, "output", Attribute::kOfJob, "timestamp"},
    Attribute{PMIX_MERGE_STDERR_STDOUT, "output", Attribute::kOfJob, "merge"},
    Attribute{PMIX_IOF_MERGE_STDERR_STDOUT, "output", Attribute::kOfJob, "merge"},
    Attribute{PMIX_IOF_COPY, "output", Attribute::kOfJob, "copy"},
    Attribute{PMIX_IOF_FILE_ONLY, "output", Attribute::kOfJob, "nocopy"},
    Attribute{PMIX_OUTPUT_TO_FILE, "output-filename"},
    Attribute{PMIX_IOF_OUTPUT_TO_FILE, "output-filename"},
    Attribute{PMIX_OUTPUT_TO_DIRECTORY, "output-directory"},
    Attribute{PMIX_IOF_OUTPUT_TO_DIRECTORY, "output-directory"},
    Attribute{PMIX_STDIN_TGT, "stdin"},
    Attribute{PMIX_DEBUGGER_DAEMONS},
    Attribute{PMIX_DEBUG_DAEMONS_PER_NODE},
    Attribute{PMIX_DEBUG_DAEMONS_PER_PROC, "beside-each-rank"},
    Attribute{PMIX_DEBUG_TARGET, "beside"},
    Attribute{PMIX_DEBUG_STOP_ON_EXEC, "stop-on-exec"},
    Attribute{PMIX_DEBUG_STOP_IN_INIT, "stop-in-init"},
};

// Null if it is none of those.
const Attribute* AttributeOf(const pmix_info_t& info) {
  const auto* found = std::ranges::find(kAttributes, KeyView(info.key), &Attribute::key);
  return found == kAttributes.end() ? nullptr : found;
}

std::string StdinTargetIn(const pmix_value_t& value) {
  const pmix_rank_t rank =
      value.type == PMIX_PROC ? value.data.proc->rank : NumberIn(value).value_or(0);
  if (rank == PMIX_RANK_WILDCARD) return "all";
  return rank >= PMIX_RANK_VALID ? "none" : std::to_string(rank);
}

// Nothing for a flag that is false.
std::optional<std::string> WordsOf(const Attribute& attribute, const pmix_value_t& value) {
  if (value.type == PMIX_STRING) return std::string(View(value.data.string));
  if (value.type == PMIX_PROC && value.data.proc == nullptr) return std::nullopt;
  if (attribute.directive == "stdin") return StdinTargetIn(value);
  if (value.type == PMIX_PROC) return std::string(NspaceView(value.data.proc->nspace));
  if (const std::optional<int64_t> number = NumberIn(value)) return std::to_string(*number);
  if (TruthOf(value) == PMIX_BOOL_FALSE) return std::nullopt;
  return std::string(attribute.word);
}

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

class SpawnReader {
 public:
  SpawnReader(const Session& session, local::Spawn& spawn) : session_(session), spawn_(spawn) {}

  pmix_status_t AddApp(const pmix_app_t& given, const Directives& of_job) {
    if (given.maxprocs < 0) return PMIX_ERR_BAD_PARAM;
    local::SpawnApp& app = spawn_.apps.emplace_back(
        local::SpawnApp{StringsOf(given.argv), static_cast<uint32_t>(given.maxprocs)});
    if (given.cmd != nullptr) {
      // Open MPI's arguments begin with the program, and MPICH's do not.
      const auto name = [](std::string_view path) { return path.substr(path.rfind('/') + 1); };
      if (app.argv.empty() || name(app.argv.front()) != name(given.cmd))
        app.argv.emplace(app.argv.begin());
      app.argv.front() = given.cmd;
    }
    if (!View(given.cwd).empty()) app.directives.push_back({"wdir", given.cwd});
    for (const char* key : {PMIX_DEBUG_DAEMONS_PER_NODE, PMIX_DEBUG_DAEMONS_PER_PROC})
      app.count = of_job.Number(key).value_or(app.count);
    for (const std::string& entry : StringsOf(given.env)) {
      const size_t equals = entry.find('=');
      if (equals != std::string::npos && !mpi::IsSpared(GetEnv(mpi::kSparedVariable), entry))
        app.environment.push_back(
            {.name = entry.substr(0, equals), .value = entry.substr(equals + 1)});
    }

    return AddDirectives({given.info, given.ninfo}, of_job, app);
  }

  // Directives of the job as a whole go with its first app.
  pmix_status_t AddDirectives(const Directives& own, const Directives& of_job,
                              local::SpawnApp& app) {
    for (const pmix_info_t& info : of_job.all()) {
      const Attribute* attribute = AttributeOf(info);
      if (attribute == nullptr) continue;
      const bool applies = attribute->kind == Attribute::kOfJob
                               ? spawn_.apps.size() == 1
                               : own.Find(attribute->key) == nullptr;
      if (applies && !AddDirective(*attribute, info.value)) return PMIX_ERR_BAD_PARAM;
    }
    for (const pmix_info_t& info : own.all()) {
      if (const Attribute* attribute = AttributeOf(info)) {
        if (!AddDirective(*attribute, info.value)) return PMIX_ERR_BAD_PARAM;
      } else if (!ReadChange(info, app.environment)) {
        session_.Complain(
            std::string("spawn does not know the directive ").append(KeyView(info.key)));
        if ((info.flags & PMIX_INFO_REQD) != 0) return PMIX_ERR_NOT_SUPPORTED;
      }
    }
    return PMIX_SUCCESS;
  }

  // What is no directive is data for the new job.
  pmix_status_t AddRest(const Directives& of_job) {
    spawn_.notify = of_job.Flag(PMIX_NOTIFY_COMPLETION);
    for (const pmix_info_t& info : of_job.all()) {
      const std::string_view key = KeyView(info.key);
      if (AttributeOf(info) != nullptr || key == PMIX_NOTIFY_COMPLETION ||
          ReadChange(info, spawn_.environment))
        continue;
      if (key.starts_with("pmix") && (info.flags & PMIX_INFO_REQD) != 0)
        return PMIX_ERR_NOT_SUPPORTED;
      local::Datum& datum = spawn_.data.emplace_back(local::Datum{std::string(key)});
      if (const pmix_status_t status = Pack(datum.value, PMIX_VALUE, &info.value)) return status;
    }
    return PMIX_SUCCESS;
  }

 private:
  bool AddDirective(const Attribute& attribute, const pmix_value_t& value) {
    const std::optional<std::string> words = WordsOf(attribute, value);
    if (!words || attribute.directive.empty()) return true;
    local::SpawnApp& app = spawn_.apps.back();
    app.directives.push_back({std::string(attribute.directive), *words});
    if (attribute.kind == Attribute::kFilesOfApp) return BringAll(*words);
    if (attribute.key == PMIX_PRELOAD_BIN && !app.argv.empty()) return Bring(app.argv.front());
    const char* file = attribute.key == PMIX_MAPBY ? strcasestr(words->c_str(), ":file=") : nullptr;
    if (file == nullptr) return true;
    const std::string_view path = file + std::string_view(":file=").size();
    return Bring(std::string(path.substr(0, path.find(':'))));
  }

  bool BringAll(std::string_view list) {
    const size_t comma = list.find(',');
    return Bring(std::string(list.substr(0, comma))) &&
           (comma == std::string_view::npos || BringAll(list.substr(comma + 1)));
  }

  bool Bring(const std::string& path) {
    std::optional<std::string> bytes = ReadFile(path, local::kMaxValueBytes);
    if (!bytes) {
      session_.Complain("spawn cannot read " + path + ": " + ErrorText(errno));
      return false;
    }
    spawn_.files.push_back({path, *std::move(bytes), access(path.c_str(), X_OK) == 0});
    return true;
  }

  const Session& session_;
  local::Spawn& spawn_;
};

}  // namespace

pmix_status_t ReadSpawn(const Session& session, const Directives& of_job,
                        std::span<const pmix_app_t> apps, local::Spawn& spawn) {
  const std::unique_ptr<char, void (*)(void*)> here(get_current_dir_name(), std::free);
  spawn.directory = View(here.get());
  SpawnReader reader(session, spawn);
  for (const pmix_app_t& app : apps) {
    if (const pmix_status_t status = reader.AddApp(app, of_job)) return status;
  }
  return reader.AddRest(of_job);
}

}  // namespace muster::shim
