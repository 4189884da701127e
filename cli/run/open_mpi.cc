// The options of mpirun that have a grammar of their own.

#include <unistd.h>

#include "cli/run/parse.h"
#include "common/base/posix.h"
#include "common/check.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

bool IsOn(const std::string& value) {
  return value != "0" && !spec::Lower(value).starts_with('f') &&
         !spec::Lower(value).starts_with('n');
}

struct Policy {
  std::string_view framework;
  std::string kind;
  std::string_view directive;
};

// Null unless the parameter is one of placement, as in "rmaps_base_mapping_policy".
const Policy* PolicyNamed(const std::string& parameter) {
  static const auto* const policies = new std::array<Policy, 3>{{{"rmaps_", "mapping", "map-by"},
                                                                 {"rmaps_", "ranking", "rank-by"},
                                                                 {"hwloc_", "binding", "bind-to"}}};
  const auto* found = std::ranges::find_if(*policies, [&](const Policy& policy) {
    return parameter.starts_with(policy.framework) &&
           parameter.ends_with(Cat("_", policy.kind, "_policy"));
  });
  return found == policies->end() ? nullptr : found;
}

// The parameters that are the launcher's own, under their names in Open MPI 4 and 5.
void ApplyToLauncher(Parse& p, const std::string& name, const std::string& value) {
  if (name == "plm_rsh_agent" || name == "plm_ssh_agent" || name == "orte_rsh_agent") {
    p.result.ssh.command = spec::Trim(value.substr(0, value.find(" : ")));
  } else if (name == "plm_rsh_args" || name == "plm_ssh_args") {
    p.result.ssh.arguments = value;
  } else if (name.ends_with("_default_hostfile")) {
    p.default_host_file = value;
  } else if (name == "rmaps_base_oversubscribe" && IsOn(value)) {
    p.spec().set_oversubscribe(true);
  }
}

absl::Status SetLauncherParameter(Parse& p) {
  const Policy* policy = PolicyNamed(p.value());
  if (policy != nullptr) return p.builder.Apply(policy->directive, p.values[1]);
  ApplyToLauncher(p, p.value(), p.values[1]);
  return absl::OkStatus();
}

}  // namespace

// Before the first program it is for all programs, and otherwise for its own.
absl::Status Export(Parse& p) {
  const spec::Setting variable(p.value());
  const bool for_job = p.spec().apps_size() == 1 && !p.in_app_file;
  if (variable.name.empty())
    return spec::Invalid("needs NAME or NAME=VALUE, not '", p.value(), "'");
  if (variable.name != p.value()) {
    AddVariable(p, variable.name, variable.value, for_job);
    return absl::OkStatus();
  }
  bool found = false;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const spec::Setting own(*entry);
    const bool by_prefix =
        p.value().ends_with('*') && own.name.starts_with(p.value().substr(0, p.value().size() - 1));
    if (own.name.empty() || (!by_prefix && own.name != p.value())) continue;
    AddVariable(p, own.name, own.value, for_job);
    found = true;
  }
  if (!found) p.result.warnings.push_back(Cat("-x ", p.value(), ": no such variable is set here"));
  return absl::OkStatus();
}

absl::Status SetFaultTolerance(Parse& p) {
  if (p.value() == "no") return absl::OkStatus();
  if (p.value() != "ulfm" && p.value() != "mpi")
    return spec::Invalid("needs 'ulfm', not '", p.value(), "'");
  AddVariable(p, "OMPI_MCA_mpi_ft_enable", "1");
  return p.builder.Apply("recoverable", "");
}

// The rest of PRRTE's parameters are about its own daemons.
absl::Status SetRuntimeParameter(Parse& p) {
  const std::string& name = p.value();
  const bool places_ranks = (name.starts_with("rmaps") || name.starts_with("hwloc")) &&
                            !name.ends_with("_verbose") && name != "rmaps_base_oversubscribe";
  if (places_ranks && PolicyNamed(name) == nullptr)
    return spec::Invalid("cannot be honoured with ", name, "; see --map-by and --bind-to");
  return SetLauncherParameter(p);
}

absl::Status CheckForwardedSignals(Parse& p) {
  constexpr std::array<std::string_view, 5> kForwarded = {"alrm", "cont", "tstp", "usr1", "usr2"};
  for (const std::string& item : spec::Items(p.value())) {
    const std::string name = spec::Lower(item);
    if (std::ranges::count(kForwarded, name.starts_with("sig") ? name.substr(3) : name) == 0)
      return spec::Invalid("cannot be honoured with '", item,
                           "'; 'muster kill -s' sends any signal");
  }
  return absl::OkStatus();
}

absl::Status SetParameter(Parse& p) {
  if (p.value().empty()) return spec::Invalid("needs the name of a parameter");
  AddVariable(p, "OMPI_MCA_" + p.value(), p.values[1]);
  return SetLauncherParameter(p);
}

// A line is NAME = VALUE, or options -x and --mca.
absl::Status ReadParameterFile(Parse& p) {
  const auto read = [&](const std::string& line) -> absl::Status {
    if (!line.starts_with('-')) {
      if (line.find('=') == std::string::npos)
        return spec::Invalid("a line must read NAME = VALUE");
      p.values = {spec::Trim(spec::Setting(line).name), spec::Trim(spec::Setting(line).value)};
      return SetParameter(p);
    }
    const absl::StatusOr<std::vector<std::string>> words = spec::SplitCommand(line);
    if (!words.ok()) return words.status();
    for (std::span<const std::string> rest = *words; !rest.empty();) {
      const size_t length = rest[0] == "-x" ? 2 : 3;
      if (rest.size() < length || (length == 3 && !rest[0].ends_with("-mca")))
        return spec::Invalid("only -x NAME and --mca NAME VALUE may be here");
      p.values = {rest[1], rest[length - 1]};
      MUSTER_RETURN_IF_ERROR(length == 2 ? Export(p) : SetParameter(p));
      rest = rest.subspan(length);
    }
    return absl::OkStatus();
  };
  for (const std::string& path : spec::Items(p.value())) {
    const absl::StatusOr<spec::UserFile> file = ReadUserFile(path);
    MUSTER_RETURN_IF_ERROR(file.ok() ? spec::ForEachLine(*file, spec::Comments::kWholeLines, read)
                                     : file.status());
  }
  return absl::OkStatus();
}

absl::Status Display(Parse& p) {
  constexpr std::array<std::string_view, 4> kShown = {"allocation", "bindings", "map", "map-devel"};
  for (const std::string& item : spec::Items(p.value())) {
    const absl::StatusOr<std::string_view> what = spec::MatchKeyword(item, kShown);
    if (!what.ok()) return what.status();
    MUSTER_RETURN_IF_ERROR(
        p.builder.Apply(*what == "bindings" ? "report-bindings" : "display-map", ""));
  }
  return absl::OkStatus();
}

absl::Status SetRuntimeOptions(Parse& p) {
  constexpr std::array<std::string_view, 11> kKnown = {
      "continuous",   "donotlaunch", "error-nonzero-status",    "fwd-environment", "max-restarts",
      "notifyerrors", "recoverable", "report-state-on-timeout", "stop-in-init",    "stop-on-exec",
      "timeout"};
  for (const std::string& item : spec::Items(p.value())) {
    const spec::Setting setting(item);
    const absl::StatusOr<std::string_view> name = spec::MatchKeyword(setting.name, kKnown);
    if (!name.ok()) return name.status();
    if (*name == "timeout") {
      MUSTER_RETURN_IF_ERROR(ReadSeconds(setting.value, *p.spec().mutable_timeout()));
    } else if (*name == "error-nonzero-status" || *name == "fwd-environment" ||
               *name == "report-state-on-timeout") {
      if (!IsOn(setting.value)) return spec::Invalid(item, " cannot be honoured");
    } else if (*name == "donotlaunch") {
      if (IsOn(setting.value)) p.result.action = RunArguments::Action::kDryRun;
    } else if (IsOn(setting.value)) {
      MUSTER_RETURN_IF_ERROR(
          p.builder.Apply(*name == "notifyerrors" ? "recoverable" : *name, setting.value));
    }
  }
  return absl::OkStatus();
}

// They count where no option has said otherwise.
absl::Status ReadOpenMpiVariables(Parse& p) {
  const SshFlags given = p.result.ssh;
  const std::string given_file = p.default_host_file;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("OMPI_MCA_") && !text.starts_with("PRTE_MCA_")) continue;
    const spec::Setting parameter(std::string(text.substr(std::string_view("OMPI_MCA_").size())));
    ApplyToLauncher(p, parameter.name, parameter.value);
    const Policy* policy = PolicyNamed(parameter.name);
    // Within a rank, they were meant for the job around it.
    if (policy == nullptr || p.builder.has_policy(policy->kind) || !GetEnv("MUSTER_JOB_ID").empty())
      continue;
    const absl::Status status = p.builder.Apply(policy->directive, parameter.value);
    if (!status.ok()) return spec::Invalid(text, ": ", status.message());
  }
  if (!given.command.empty()) p.result.ssh.command = given.command;
  if (!given.arguments.empty()) p.result.ssh.arguments = given.arguments;
  if (!given_file.empty()) p.default_host_file = given_file;

  const std::string timeout(GetEnv("MPIEXEC_TIMEOUT"));
  if (timeout.empty() || p.spec().has_timeout()) return absl::OkStatus();
  const absl::Status status = ReadSeconds(timeout, *p.spec().mutable_timeout());
  return status.ok() ? status : spec::Invalid("MPIEXEC_TIMEOUT ", status.message());
}

}  // namespace muster::cli
