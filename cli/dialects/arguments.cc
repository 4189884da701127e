#include "cli/dialects/arguments.h"

#include "cli/dialects/options.h"
#include "common/check.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

using spec::Invalid;

absl::Status ApplyGiven(const GivenOption& given, Parse& parse) {
  parse.values = given.values;
  parse.in_app_file = given.in_app_file;
  absl::Status status = given.option->Apply(parse);
  if (status.ok()) return status;
  const std::string reason = Cat(status.message());
  // Such a reason goes on with the sentence that the option begins.
  const bool goes_on =
      std::ranges::any_of(std::array{"needs ", "cannot be ", "is not ", "does not "},
                          [&](const char* verb) { return reason.starts_with(verb); });
  return Invalid(given.place, given.spelling, goes_on ? " " : ": ", reason);
}

absl::Status ApplyLine(Parse& parse) {
  for (const Program& program : parse.line) {
    if (&program != parse.line.data()) parse.builder.AddApp();
    for (const GivenOption& given : program.options)
      MUSTER_RETURN_IF_ERROR(ApplyGiven(given, parse));
    for (const std::string& word : program.argv) parse.builder.app().add_argv(ToText(word));
  }
  return FinishOptions(parse);
}

}  // namespace

absl::StatusOr<RunArguments> ParseRunArguments(std::span<const std::string> words,
                                               const std::string& directory, bool attached,
                                               const std::string& link) {
  absl::StatusOr<Line> line = ReadLine(words);
  if (!line.ok()) return line.status();
  if (FindGiven(*line, "help") != nullptr) return RunArguments{RunArguments::Action::kHelp};
  if (FindGiven(*line, "version") != nullptr) return RunArguments{RunArguments::Action::kVersion};
  MUSTER_RETURN_IF_ERROR(AddOptionsOfParameters(*line));

  const Dialect dialect = ChooseDialect(*line, link);

  Parse parse{.builder = spec::Builder({directory, DefaultNodeName(), spec::ReadUserFile}),
              .line = *std::move(line),
              .is_link = !link.empty(),
              .dialect = dialect};
  parse.builder.AddApp();
  if (attached) parse.builder.spec().set_stdin_rank(0);
  MUSTER_RETURN_IF_ERROR(ApplyLine(parse));
  const ConnectionFlags& connection = parse.result.connection;
  if (connection.no_service && !connection.controller.empty())
    return Invalid("--no-service cannot go with --controller");
  if (connection.no_service && !attached)
    return Invalid("--no-service cannot go with submit, which needs a service");
  if (parse.spec().pty() && !attached)
    return Invalid("--pty cannot go with submit, which does not stay with the job");

  absl::StatusOr<v1::JobSpec> spec = parse.builder.Finish();
  if (!spec.ok()) return spec.status();
  for (const v1::App& app : spec->apps()) {
    if (app.count() > 0 || spec->apps_size() == 1) continue;
    return Invalid("with several programs each needs -n, and ", app.argv(0), " has none");
  }
  if (parse.dialect == Dialect::kOpenMpi4) ApplyOpenMpi4Defaults(*spec);
  parse.result.spec = *std::move(spec);
  return std::move(parse.result);
}

}  // namespace muster::cli
