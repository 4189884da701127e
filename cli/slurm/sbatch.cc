// sbatch, and the #SBATCH lines of a script.

#include <absl/strings/str_replace.h>

#include <filesystem>

#include "cli/commands/dry_run.h"
#include "cli/slurm/allocation_spec.h"
#include "common/check.h"
#include "common/rpc/public_methods.h"
#include "common/spec/builder.h"
#include "common/spec/indices.h"
#include "common/spec/words.h"

namespace muster::cli::slurm {
namespace {

// As under Slurm, a job runs again if it loses a node.
constexpr uint32_t kRetriesForLostNodes = 5;

absl::Status ApplyDirective(const std::string& text, JobOptions& options) {
  // As word processors and web pages change them.
  const absl::StatusOr<std::vector<std::string>> words =
      spec::SplitCommand(absl::StrReplaceAll(text, {{" \u2013", " --"}, {" \u2014", " --"}}));
  if (!words.ok()) return words.status();
  const absl::StatusOr<CommandLine> line = ReadCommandLine(OptionsOf(kSbatch), *words);
  if (!line.ok()) return line.status();
  if (!line->operands.empty())
    return spec::Invalid("'", line->operands.front(), "' is not an option");
  for (const auto& [name, value] : line->options) {
    const bool is_path =
        name == "output" || name == "error" || name == "chdir" || name == "workdir";
    if (is_path && (value.starts_with("~/") || value.starts_with('$')))
      return spec::Invalid("--", name, " begins with '", value.substr(0, value.find('/')),
                           "', which no shell expands in this line; write the directory out");
  }
  return ApplyOptions(line->options, options);
}

// The command line overrides the variables, and those override the script.
absl::StatusOr<JobOptions> ReadAllOptions(const std::string& path, const std::string& script,
                                          const std::vector<GivenOption>& typed) {
  constexpr std::string_view kDirective = "#SBATCH";
  JobOptions options;
  bool has_lines_of_pbs = false;
  int number = 0;
  for (const std::string& raw : spec::Split(script, '\n')) {
    const std::string line = spec::Trim(absl::StrReplaceAll(raw, {{"\u00a0", " "}}));
    ++number;
    if (!line.empty() && !line.starts_with('#')) break;
    has_lines_of_pbs = has_lines_of_pbs || line.starts_with("#PBS ") || line.starts_with("#BSUB ");
    if (!line.starts_with(kDirective)) continue;
    if (const absl::Status status = ApplyDirective(line.substr(kDirective.size()), options);
        !status.ok())
      return spec::Invalid(path, ":", number, ": ", status.message());
  }
  const bool has_own_lines = !options.texts.empty();
  MUSTER_RETURN_IF_ERROR(ApplyOptions(OptionsOfVariables(kSbatch), options));
  MUSTER_RETURN_IF_ERROR(ApplyOptions(typed, options));
  if (has_lines_of_pbs && !has_own_lines && !options.Has("ignore-pbs"))
    return spec::Invalid(path,
                         ": #PBS and #BSUB lines are not supported; --ignore-pbs leaves them out");
  options.texts.try_emplace("job-name", std::filesystem::path(path).filename());
  return options;
}

absl::Status AddArray(const std::string& text, v1::JobSpec& spec) {
  if (!spec.has_array() && !text.empty()) {
    const size_t sign = text.find('%');
    spec.mutable_array()->set_indices(ToText(text.substr(0, sign)));
    uint32_t most = 0;
    if (sign != std::string::npos && text.substr(sign) != "%0")
      MUSTER_RETURN_IF_ERROR(spec::ReadCount("the limit of --array", text.substr(sign + 1), most));
    spec.mutable_array()->set_max_running(most);
  }
  if (!spec.has_array()) return absl::OkStatus();
  const absl::StatusOr<spec::Indices> indices = spec::Indices::Parse(spec.array().indices());
  if (!indices.ok()) return spec::Invalid("--array ", indices.status().message());
  const uint32_t last = indices->size() - 1;
  const uint32_t step = last == 0 ? 1 : indices->at(1) - indices->at(0);
  auto& variables = *spec.mutable_environment();
  variables["SLURM_ARRAY_TASK_COUNT"] = Cat(indices->size());
  variables["SLURM_ARRAY_TASK_MIN"] = Cat(indices->at(0));
  variables["SLURM_ARRAY_TASK_MAX"] = Cat(indices->at(last));
  variables["SLURM_ARRAY_TASK_STEP"] =
      Cat(indices->at(last) - indices->at(0) == uint64_t{step} * last ? step : 1);
  return absl::OkStatus();
}

absl::Status DescribeBatchJob(const JobOptions& options, Launch& launch) {
  v1::JobSpec& spec = launch.spec();
  ChooseVariables(options.Text("export"), spec);
  MUSTER_RETURN_IF_ERROR(DescribeAllocation(options, launch));
  MUSTER_RETURN_IF_ERROR(AddArray(options.Text("array"), spec));
  if (spec.retries() == 0 && !options.Has("no-requeue")) {
    spec.set_retries(kRetriesForLostNodes);
    spec.set_retries_only_for_lost_nodes(true);
  }
  std::map<char, std::string> known = {{'x', FromText(spec.name())}, {'s', "batch"}};
  if (!spec.has_array()) known['a'] = "4294967294";
  ChooseOutputFiles(options, spec.has_array() ? "slurm-%A_%a.out" : "slurm-%j.out", known, spec);
  return absl::OkStatus();
}

absl::StatusOr<std::string> ScriptOf(const CommandLine& line) {
  if (const std::optional<std::string> command = line.Find("wrap")) {
    if (!line.operands.empty()) return spec::Invalid("a script cannot go with --wrap");
    return Cat("#!/bin/sh\n:\n", *command, "\n");
  }
  const absl::StatusOr<spec::UserFile> file =
      spec::ReadUserFile(line.operands.empty() ? "/dev/stdin" : line.operands.front());
  if (!file.ok()) return file.status();
  absl::StatusOr<std::string> script =
      file->bytes.starts_with("\177ELF") ? "program" : spec::ScriptIn(*file);
  if (!script.ok() || script->starts_with("#!")) return script;
  return spec::Invalid(
      spec::Trim(*script).empty()
          ? "Batch script is empty!"
          : "This does not look like a batch script. Its first line must start with #!");
}

// That of an array is the highest of its tasks'.
absl::StatusOr<int> AwaitStatus(Client& client, uint64_t id) {
  const auto status_of = [](const auto& ended) {
    return ended.cause() == v1::JobResult::CAUSE_RANK_SIGNALLED ? 1 : ended.exit_status();
  };
  const auto ended = client.CallAbout(rpc::kWait, {id}, absl::InfiniteDuration());
  if (!ended.ok()) return ended.status();
  int highest = status_of(ended->job().result());
  if (ended->job().tasks().failed() == 0) return highest;
  v1::ListTasksRequest failed;
  failed.set_job_id(id);
  failed.add_states(v1::JOB_STATE_FAILED);
  const auto list = client.CallForAllPages(rpc::kListTasks, failed);
  if (!list.ok()) return list.status();
  for (const auto& task : list->tasks()) highest = std::max(highest, status_of(task));
  return highest;
}

absl::StatusOr<int> SubmitScript(const CommandLine& line) {
  const absl::StatusOr<std::string> script = ScriptOf(line);
  if (!script.ok()) return script.status();
  std::vector<std::string> command = line.operands;
  if (command.empty()) command = {line.Has("wrap") ? "wrap" : "sbatch"};
  const absl::StatusOr<JobOptions> options = ReadAllOptions(command.front(), *script, line.options);
  if (!options.ok()) return options.status();
  absl::StatusOr<RunArguments> arguments = ArgumentsFor(*options, command);
  if (!arguments.ok()) return arguments.status();
  arguments->spec.mutable_allocation()->set_script(*script);
  absl::StatusOr<Launch> launch = Launch::Prepare(*std::move(arguments), /*attached=*/false);
  if (!launch.ok()) return launch.status();
  MUSTER_RETURN_IF_ERROR(DescribeBatchJob(*options, *launch));
  if (options->Has("test-only"))
    return Conclude("sbatch", ShowPlan(*launch->client, launch->spec()));

  const absl::StatusOr<v1::Job> job = launch->Submit();
  if (!job.ok())
    return absl::Status(job.status().code(),
                        Cat("Batch job submission failed: ", job.status().message()));
  if (!options->Has("quiet"))
    MUSTER_RETURN_IF_ERROR(
        Print(Cat(options->Has("parsable") ? "" : "Submitted batch job ", job->id(), "\n")));
  if (!options->Has("wait")) return 0;
  return AwaitStatus(*launch->client, job->id());
}

}  // namespace

int Sbatch(Words words) {
  const std::vector<Option> table = OptionsOf(kSbatch);
  const absl::StatusOr<CommandLine> line = ReadCommandLine(table, words, Operands::kCommand);
  if (!line.ok()) return Conclude("sbatch", line.status());
  if (const std::optional<int> status = AnswerQuestion("sbatch", table, *line)) return *status;
  const absl::StatusOr<int> status = SubmitScript(*line);
  return status.ok() ? *status : Conclude("sbatch", status.status());
}

absl::Status ReadLinesOfScript(Launch& launch) {
  v1::App& app = *launch.spec().mutable_apps(0);
  const absl::StatusOr<JobOptions> options =
      ReadAllOptions(FromText(app.argv(0)), launch.spec().allocation().script(), {});
  if (!options.ok()) return options.status();
  if (options->Has("test-only"))
    return spec::Invalid("--test-only in a script goes with sbatch; here, give --dry-run");
  if (app.directory_is_callers()) {
    const absl::StatusOr<RunArguments> asked = ArgumentsFor(*options, {});
    if (!asked.ok()) return asked.status();
    app.set_working_directory(asked->spec.apps(0).working_directory());
    app.set_directory_is_callers(asked->spec.apps(0).directory_is_callers());
  }
  return DescribeBatchJob(*options, launch);
}

}  // namespace muster::cli::slurm
