#include "cli/run/arguments.h"

#include <unistd.h>

#include <cerrno>

#include "cli/run/options.h"
#include "common/base/posix.h"
#include "common/check.h"
#include "common/job_model.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

using spec::Invalid;
using WordSpan = std::span<const std::string>;

// Takes one option and its values off the front of `words`.
absl::Status TakeOption(WordSpan& words, Parse& parse) {
  const spec::Setting word(words.front());
  const bool joined = word.name.size() < words.front().size();
  words = words.subspan(1);
  const Option* option = FindOption(word.name);
  if (option == nullptr) {
    const std::string nearest = NearestOption(word.name);
    return Invalid("unknown option '", word.name, "'",
                   nearest.empty() ? "" : Cat("; did you mean ", nearest, "?"));
  }

  parse.values.clear();
  if (joined) parse.values.push_back(word.value);
  const size_t wanted =
      option->values.empty() ? 0 : spec::Split(std::string(option->values), ' ').size();
  if (joined && wanted == 0) return Invalid(word.name, " takes no value");
  while (parse.values.size() < wanted) {
    // NAME VALUE may also be written NAME=VALUE.
    if (parse.values.size() == 1 && parse.values[0].find('=') != std::string::npos) {
      const spec::Setting both(parse.values[0]);
      parse.values = {both.name, both.value};
      break;
    }
    if (words.empty()) return Invalid(word.name, " needs a value: ", option->values);
    parse.values.push_back(words.front());
    words = words.subspan(1);
  }
  parse.values.resize(2);

  absl::Status status = option->Apply(parse);
  if (status.ok()) return status;
  const std::string reason = Cat(status.message());
  return Invalid(word.name,
                 reason.starts_with("needs ") || reason.starts_with("cannot be ") ? " " : ": ",
                 reason);
}

absl::Status TakeOptions(WordSpan& words, Parse& parse) {
  while (!words.empty() && words.front().starts_with('-') && words.front() != "--" &&
         !parse.only_asks()) {
    MUSTER_RETURN_IF_ERROR(TakeOption(words, parse));
  }
  if (!words.empty() && words.front() == "--") words = words.subspan(1);
  return absl::OkStatus();
}

// Programs with their options and arguments, and colons between them.
absl::Status TakeApps(WordSpan words, Parse& parse) {
  while (true) {
    if (!parse.builder.app().argv().empty()) parse.builder.AddApp();
    MUSTER_RETURN_IF_ERROR(TakeOptions(words, parse));
    if (parse.only_asks()) return absl::OkStatus();
    v1::App& app = parse.builder.app();
    for (; !words.empty() && words.front() != ":"; words = words.subspan(1))
      app.add_argv(ToText(words.front()));
    if (parse.app_file)
      return app.argv().empty() ? absl::OkStatus()
                                : Invalid("a program cannot go with a file of programs");
    // Hydra's files and scripts may have a line or a part of options alone.
    if (app.argv().empty() ? words.empty() && !parse.in_app_file : app.argv(0).empty())
      return Invalid("no program is given");
    if (words.empty()) return absl::OkStatus();
    words = words.subspan(1);
  }
}

absl::Status TakeAppFile(Parse& parse) {
  const absl::StatusOr<spec::UserFile> file =
      ReadUserFile(*std::exchange(parse.app_file, std::nullopt));
  if (!file.ok()) return file.status();
  parse.in_app_file = true;
  MUSTER_RETURN_IF_ERROR(
      spec::ForEachLine(*file, spec::Comments::kWholeLines, [&](const std::string& line) {
        const absl::StatusOr<std::vector<std::string>> words = spec::SplitCommand(line);
        const absl::Status status = words.ok() ? TakeApps(*words, parse) : words.status();
        return parse.app_file ? Invalid("a file of programs cannot name another") : status;
      }));
  return parse.builder.app().argv().empty() ? Invalid(file->path, " ends without a program")
                                            : absl::OkStatus();
}

}  // namespace

absl::StatusOr<spec::UserFile> ReadUserFile(const std::string& path) {
  std::optional<std::string> bytes = ReadFile(path, kMaxFileBytes);
  if (!bytes)
    return Invalid(
        "cannot read ", path, ": ",
        errno == EFBIG ? Cat("it is larger than ", kMaxFileBytes >> 20, " MiB") : ErrorText(errno));
  return spec::UserFile{path, *std::move(bytes), access(path.c_str(), X_OK) == 0};
}

absl::StatusOr<RunArguments> ParseRunArguments(WordSpan words, const std::string& directory,
                                               bool attached) {
  Parse parse{.builder = spec::Builder({directory, DefaultNodeName(), ReadUserFile})};
  parse.builder.AddApp();
  if (attached) parse.builder.spec().set_stdin_rank(0);
  MUSTER_RETURN_IF_ERROR(TakeApps(words, parse));
  if (parse.only_asks()) return std::move(parse.result);
  if (parse.app_file) MUSTER_RETURN_IF_ERROR(TakeAppFile(parse));
  MUSTER_RETURN_IF_ERROR(FinishOptions(parse));
  const ConnectionFlags& connection = parse.result.connection;
  if (connection.no_service && !connection.controller.empty())
    return Invalid("--no-service cannot go with --controller");
  if (connection.no_service && !attached)
    return Invalid("--no-service cannot go with submit, which needs a service");

  absl::StatusOr<v1::JobSpec> spec = parse.builder.Finish();
  if (!spec.ok()) return spec.status();
  for (const v1::App& app : spec->apps()) {
    if (app.count() > 0 || spec->apps_size() == 1) continue;
    return Invalid("with several programs each needs -n, and ", app.argv(0), " has none");
  }
  parse.result.spec = *std::move(spec);
  return std::move(parse.result);
}

}  // namespace muster::cli
