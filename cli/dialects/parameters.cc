// Those parameters of Open MPI that steer its launcher. Each stands for an option.

#include <unistd.h>

#include "cli/dialects/mpi_installations.h"
#include "cli/dialects/options.h"
#include "common/base/posix.h"
#include "common/check.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

struct Parameter {
  std::string name;
  std::string value;
  std::string place;
  bool is_given = false;  // On the command line.
};

struct Meaning {
  enum class When { kAlways, kIfOn, kIfOff };

  std::string_view names;  // Under Open MPI 4 and 5, with blanks between.
  const char* option;
  When when = When::kAlways;
  // Within a rank, only a command line's count. The others were meant for the job around it.
  bool is_of_one_job = true;
};
using enum Meaning::When;

// clang-format off
constexpr Meaning kMeanings[] = {
    {"plm_rsh_agent plm_ssh_agent orte_rsh_agent", "launch-agent", kAlways, false},
    {"plm_rsh_args plm_ssh_args", "launch-agent-options", kAlways, false},
    {"orte_default_hostfile prte_default_hostfile", "default-hostfile", kAlways, false},
    {"orte_default_dash_host prte_default_dash_host", "H"},
    {"orte_set_default_slots prte_set_default_slots", "default-slots", kAlways, false},
    {"rmaps_base_mapping_policy rmaps_default_mapping_policy rmaps_base_schedule_policy", "map-by"},
    {"rmaps_base_ranking_policy rmaps_default_ranking_policy", "rank-by"},
    {"hwloc_base_binding_policy hwloc_default_binding_policy", "bind-to"},
    {"hwloc_base_bind_to_core", "bind-to-core", kIfOn},
    {"hwloc_base_bind_to_socket", "bind-to-socket", kIfOn},
    {"hwloc_base_cpu_list hwloc_base_cpu_set hwloc_base_slot_list hwloc_default_cpu_list", "cpu-list"},
    {"hwloc_base_use_hwthreads_as_cpus hwloc_default_use_hwthread_cpus", "use-hwthread-cpus", kIfOn},
    {"hwloc_base_report_bindings", "report-bindings", kIfOn},
    {"rmaps_base_bycore", "bycore", kIfOn},
    {"rmaps_base_bynode", "bynode", kIfOn},
    {"rmaps_base_byslot", "byslot", kIfOn},
    {"rmaps_base_cpus_per_proc rmaps_base_cpus_per_rank", "cpus-per-rank"},
    {"rmaps_base_display_map ras_base_display_alloc", "display-map", kIfOn},
    {"rmaps_base_no_schedule_local", "nolocal", kIfOn},
    {"rmaps_base_oversubscribe", "oversubscribe", kIfOn, false},
    {"rmaps_base_no_oversubscribe", "nooversubscribe", kIfOn},
    {"rmaps_base_n_pernode rmaps_ppr_n_pernode", "N"},
    {"rmaps_base_n_persocket rmaps_ppr_n_persocket", "npersocket"},
    {"rmaps_base_pernode rmaps_ppr_pernode", "pernode", kIfOn},
    {"rmaps_base_pattern rmaps_ppr_pattern", "ppr"},
    {"rmaps_rank_file_path orte_rankfile", "rankfile"},
    {"rmaps", "map-by"},
    {"orte_tag_output", "tag-output", kIfOn},
    {"orte_timestamp_output", "timestamp-output", kIfOn},
    {"orte_output_filename", "output-filename"},
    {"iof_base_redirect_app_stderr_to_stdout", "merge-stderr-to-stdout", kIfOn},
    {"orte_abort_on_non_zero_status prte_abort_on_non_zero_status state_base_error_non_zero_exit",
     "allow-exit-statuses", kIfOff},
    {"orte_allowed_exit_without_sync prte_allowed_exit_without_sync", "allow-missing-finalize", kIfOn},
    {"orte_enable_recovery", "recoverable", kIfOn},
    {"orte_max_restarts", "max-restarts"},
    {"orte_report_child_jobs_separately", "report-child-jobs-separately", kIfOn},
    {"orte_execute_quiet", "quiet", kIfOn},
    {"orte_do_not_launch", "dry-run", kIfOn},
    {"odls_base_sigkill_timeout", "grace"},
    {"ess_base_forward_signals", "forward-signals"},
    {"mca_base_env_list", "x"},
    {"orte_fork_agent prte_fork_agent odls_base_exec_agent", "exec-agent"},
    {"orte_xterm", "xterm"},
    {"orte_xml_output", "xml", kIfOn},
};
// clang-format on

const Meaning* MeaningOf(const std::string& name) {
  const auto* found = std::ranges::find_if(
      kMeanings, [&](const Meaning& meaning) { return HasWord(meaning.names, name); });
  return found == std::end(kMeanings) ? nullptr : found;
}

// What an option says something of. Most are alone in that.
std::string_view MatterOf(const Option& option) {
  const std::string_view name = option.directive.empty() || option.directive.starts_with("output")
                                    ? option.names
                                    : option.directive;
  const std::string_view first = name.substr(0, name.find(' '));
  if (first == "ppr" || first == "rankfile" || first == "rankmap") return "map-by";
  if (first == "hostfile" || first == "hosts" || first == "f") return "host";
  return first == "nooversubscribe" ? "oversubscribe" : first == "binding" ? "bind-to" : first;
}

// With the one that wins first.
absl::StatusOr<std::vector<Parameter>> CollectParameters(const Line& line) {
  std::vector<Parameter> all;
  for (const Program& program : line) {
    for (const GivenOption& given : program.options) {
      if (given.name() == "mca" || given.name() == "prtemca")
        all.push_back(
            {given.value(), given.values[1], Cat(given.place, given.spelling, " "), true});
    }
  }
  std::ranges::reverse(all);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view prefix =
        std::string_view(*entry).substr(0, std::string_view("OMPI_MCA_").size());
    if (prefix != "OMPI_MCA_" && prefix != "PRTE_MCA_") continue;
    const spec::Setting variable(*entry + prefix.size());
    all.push_back({variable.name, variable.value, std::string(prefix)});
  }
  for (const std::string& path : OpenMpiParameterFiles(line.front().argv.front())) {
    const absl::StatusOr<spec::UserFile> file = spec::ReadUserFile(path);
    const auto begin = std::ssize(all);
    const auto add = [&](const std::string& text, const std::string& place) {
      const spec::Setting setting(text);
      std::string value = spec::Trim(setting.value.substr(0, setting.value.find(" #")));
      if (value.size() > 1 && (value[0] == '"' || value[0] == '\'') && value.back() == value[0])
        value = value.substr(1, value.size() - 2);
      all.push_back({spec::Trim(setting.name), value, place});
      return absl::OkStatus();
    };
    if (file.ok())
      MUSTER_RETURN_IF_ERROR(spec::ForEachLine(*file, spec::Comments::kWholeLines, add));
    std::reverse(all.begin() + begin, all.end());
  }
  return all;
}

// One for each time that its option is to be given.
std::vector<std::string> ValuesOf(const Parameter& parameter, const Meaning& meaning,
                                  const std::vector<Parameter>& all) {
  if (parameter.value.empty() ||
      (meaning.when != kAlways && IsOn(parameter.value) != (meaning.when == kIfOn)))
    return {};
  // Of several commands, mpirun takes the first that exists.
  if (meaning.option == std::string_view("launch-agent"))
    return {spec::Trim(parameter.value.substr(0, parameter.value.find(" : ")))};
  // Any other list of mappers only limits what a policy may choose.
  if (parameter.name == "rmaps" && parameter.value != "seq") return {};
  if (parameter.name != "mca_base_env_list") return {parameter.value};
  const auto other = std::ranges::find(all, "mca_base_env_list_delimiter", &Parameter::name);
  std::vector<std::string> variables =
      spec::Split(parameter.value, other == all.end() ? ';' : other->value[0]);
  std::erase(variables, "");
  return variables;
}

std::set<std::string_view> MattersOf(const Line& line) {
  std::set<std::string_view> matters;
  for (const Program& program : line) {
    for (const GivenOption& given : program.options) {
      if (given.name() != "x") matters.insert(MatterOf(*given.option));
      if (given.name() == "N" || given.name() == "ppn") matters.insert("map-by");
    }
  }
  return matters;
}

}  // namespace

absl::Status AddOptionsOfParameters(Line& line) {
  const absl::StatusOr<std::vector<Parameter>> all = CollectParameters(line);
  if (!all.ok()) return all.status();
  std::set<std::string_view> settled = MattersOf(line);
  std::vector<GivenOption> options;
  std::set<const Meaning*> seen;
  for (const Parameter& parameter : *all) {
    const Meaning* meaning = MeaningOf(parameter.name);
    const bool places =
        (parameter.name.starts_with("rmaps_") || parameter.name.starts_with("hwloc_default_")) &&
        !parameter.name.ends_with("_verbose");
    if (meaning == nullptr && places && parameter.is_given)
      return spec::Invalid(parameter.place, "does not support ", parameter.name,
                           "; use --map-by and --bind-to");
    if (meaning == nullptr ||
        (meaning->is_of_one_job && !parameter.is_given && !GetEnv("MUSTER_JOB_ID").empty()))
      continue;
    const Option* option = FindOption(meaning->option);
    if (!seen.insert(meaning).second || settled.contains(MatterOf(*option))) continue;
    for (const std::string& value : ValuesOf(parameter, *meaning, *all)) {
      options.push_back({option,
                         parameter.name,
                         {value},
                         parameter.place,
                         /*in_app_file=*/false,
                         /*is_implied=*/!parameter.is_given});
      settled.insert(MatterOf(*option));
    }
  }
  // The slots of hosts come before the files of them.
  std::stable_partition(options.begin(), options.end(),
                        [](const GivenOption& given) { return given.name() == "default-slots"; });
  line.front().options.insert(line.front().options.begin(), options.begin(), options.end());
  return absl::OkStatus();
}

}  // namespace muster::cli
