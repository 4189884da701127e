#include "cli/run_arguments.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "common/check.h"
#include "common/job_model.h"
#include "common/text.h"

namespace muster::cli {
namespace {

// What an option works on.
struct Parse {
  RunArguments& result;
  v1::App& app;
  const std::string& directory;
  std::string value;
};

absl::Status Expected(std::string_view what, const std::string& value) {
  return absl::InvalidArgumentError(Cat("needs ", what, ", not '", value, "'"));
}

absl::Status SetCount(Parse& p) {
  uint32_t count = 0;
  if (!absl::SimpleAtoi(p.value, &count) || count == 0)
    return Expected("a number above 0", p.value);
  p.app.set_count(count);
  return absl::OkStatus();
}

absl::Status SetSeconds(const std::string& value, google::protobuf::Duration& duration) {
  constexpr double kMaxSeconds = 1e9;
  double seconds = 0;
  if (!absl::SimpleAtod(value, &seconds) || std::isnan(seconds) || seconds < 0 ||
      seconds > kMaxSeconds) {
    return Expected("a number of seconds", value);
  }
  duration = ToProto(absl::Seconds(seconds));
  return absl::OkStatus();
}

absl::Status SetDirectory(Parse& p) {
  if (p.value.empty()) return Expected("a directory", p.value);
  p.app.set_working_directory(
      ToText(p.value.starts_with('/') ? p.value : Cat(p.directory, "/", p.value)));
  return absl::OkStatus();
}

// Before the first program it is for all programs, and before a later one for that alone.
absl::Status Export(Parse& p) {
  const size_t equals = p.value.find('=');
  const std::string name = p.value.substr(0, equals);
  if (name.empty()) return Expected("NAME or NAME=VALUE", p.value);
  const char* value =
      equals == std::string::npos ? std::getenv(name.c_str()) : &p.value[equals + 1];
  if (value == nullptr) {
    p.result.warnings.push_back(Cat("-x ", name, ": that variable is not set here"));
    return absl::OkStatus();
  }
  v1::JobSpec& spec = p.result.spec;
  v1::EnvironmentDirective& directive = spec.apps_size() == 1 ? *spec.add_environment_directives()
                                                              : *p.app.add_environment_directives();
  directive.set_name(ToText(name));
  directive.set_value(ToText(value));
  return absl::OkStatus();
}

absl::Status SetFaultTolerance(Parse& p) {
  if (p.value != "ulfm" && p.value != "mpi") return Expected("'ulfm'", p.value);
  p.result.spec.set_recoverable(true);
  v1::EnvironmentDirective& directive = *p.result.spec.add_environment_directives();
  directive.set_name("OMPI_MCA_mpi_ft_enable");
  directive.set_value("1");
  return absl::OkStatus();
}

absl::Status SetMaxRestarts(Parse& p) {
  uint32_t count = 0;
  if (!absl::SimpleAtoi(p.value, &count)) return Expected("a number", p.value);
  p.result.spec.set_max_restarts(count);
  return absl::OkStatus();
}

// For options that cannot be wrong.
template <auto set>
absl::Status Always(Parse& p) {
  set(p);
  return absl::OkStatus();
}

void SetOversubscribe(Parse& p) { p.result.spec.set_oversubscribe(true); }
void SetRecoverable(Parse& p) { p.result.spec.set_recoverable(true); }
void SetContinuous(Parse& p) { p.result.spec.set_continuous(true); }
void SetProcessSet(Parse& p) { p.app.set_process_set(ToText(p.value)); }
void SetName(Parse& p) { p.result.spec.set_name(ToText(p.value)); }
void SetController(Parse& p) { p.result.connection.controller = p.value; }
void SetCerts(Parse& p) { p.result.connection.certs = p.value; }
void SetInsecure(Parse& p) { p.result.connection.insecure = true; }
void SetHelp(Parse& p) { p.result.help = true; }
void Ignore(Parse& /*p*/) {}

struct Option {
  std::array<std::string_view, 3> names;
  std::string_view value;  // Its name in the help; empty if it takes none.
  absl::Status (*apply)(Parse&);
  std::string_view help;
};

constexpr std::array kOptions = {
    Option{{"n", "np", "c"}, "N", SetCount, "ranks of this program (default: one for each slot)"},
    Option{{"wdir", "wd"}, "DIR", SetDirectory, "its working directory (default: this one)"},
    Option{{"x"}, "NAME[=VALUE]", Export, "set a variable for the ranks"},
    Option{
        {"oversubscribe"}, "", Always<SetOversubscribe>, "start at once, even without free slots"},
    Option{{"timeout"},
           "SECONDS",
           [](Parse& p) { return SetSeconds(p.value, *p.result.spec.mutable_timeout()); },
           "end the job with status 124 after this long"},
    Option{{"grace"},
           "SECONDS",
           [](Parse& p) { return SetSeconds(p.value, *p.result.spec.mutable_grace()); },
           "time from an ending signal to SIGKILL (default: 3)"},
    Option{{"wait-for-nodes"},
           "SECONDS",
           [](Parse& p) { return SetSeconds(p.value, *p.result.spec.mutable_wait_for_nodes()); },
           "wait this long for enough nodes to join"},
    Option{{"pset"}, "NAME", Always<SetProcessSet>, "name this program's ranks as a process set"},
    Option{{"recoverable"},
           "",
           Always<SetRecoverable>,
           "go on when a rank fails, and tell the others"},
    Option{{"with-ft"}, "ulfm", SetFaultTolerance, "the same, with Open MPI's fault tolerance on"},
    Option{{"max-restarts"}, "N", SetMaxRestarts, "start a rank that fails again, up to N times"},
    Option{{"continuous"}, "", Always<SetContinuous>, "start a rank again whenever it exits"},
    Option{{"name"}, "TEXT", Always<SetName>, "a label for listings"},
    Option{{"controller"},
           "ADDR",
           Always<SetController>,
           "unix:PATH or HOST:PORT [MUSTER_CONTROLLER]"},
    Option{{"certs"}, "DIR", Always<SetCerts>, "your certificate, for TCP [MUSTER_CERTS]"},
    Option{{"insecure"}, "", Always<SetInsecure>, "use TCP without TLS [MUSTER_INSECURE=1]"},
    Option{
        {"allow-run-as-root"}, "", Always<Ignore>, "accepted for mpirun's sake; root is allowed"},
    Option{{"help", "h"}, "", Always<SetHelp>, "show this"},
};

std::string Spelling(std::string_view name) { return Cat(name.size() <= 2 ? "-" : "--", name); }

// Takes one option, and its value if it has one, off the front of `words`.
absl::Status TakeOption(std::span<const std::string>& words, Parse parse) {
  const std::string& word = words.front();
  words = words.subspan(1);
  const size_t equals = word.find('=');
  const std::string written = word.substr(0, equals);
  const std::string name = written.substr(written.starts_with("--") ? 2 : 1);
  const auto* option = std::ranges::find_if(kOptions, [&](const Option& known) {
    return !name.empty() && std::ranges::find(known.names, name) != known.names.end();
  });
  if (option == kOptions.end())
    return absl::InvalidArgumentError(Cat("unknown option '", written, "'"));

  if (equals != std::string::npos) {
    if (option->value.empty()) return absl::InvalidArgumentError(Cat(written, " takes no value"));
    parse.value = word.substr(equals + 1);
  } else if (!option->value.empty()) {
    if (words.empty())
      return absl::InvalidArgumentError(Cat(written, " needs a value: ", option->value));
    parse.value = words.front();
    words = words.subspan(1);
  }
  const absl::Status status = option->apply(parse);
  return status.ok() ? status : absl::InvalidArgumentError(Cat(written, " ", status.message()));
}

// Takes options, a program and its arguments, up to the next colon.
absl::Status TakeApp(std::span<const std::string>& words, const std::string& directory,
                     RunArguments& result) {
  v1::App& app = *result.spec.add_apps();
  app.set_working_directory(ToText(directory));
  while (!words.empty() && words.front().starts_with('-') && words.front() != "--") {
    MUSTER_RETURN_IF_ERROR(TakeOption(words, {result, app, directory}));
    if (result.help) return absl::OkStatus();
  }
  if (!words.empty() && words.front() == "--") words = words.subspan(1);
  for (; !words.empty() && words.front() != ":"; words = words.subspan(1)) {
    app.add_argv(ToText(words.front()));
  }
  if (app.argv().empty() || app.argv(0).empty())
    return absl::InvalidArgumentError("no program is given");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<RunArguments> ParseRunArguments(std::span<const std::string> words,
                                               const std::string& directory) {
  RunArguments result;
  MUSTER_RETURN_IF_ERROR(TakeApp(words, directory, result));
  while (!words.empty() && !result.help) {
    words = words.subspan(1);
    MUSTER_RETURN_IF_ERROR(TakeApp(words, directory, result));
  }
  for (const v1::App& app : result.spec.apps()) {
    if (app.count() > 0 || result.spec.apps_size() == 1 || result.help) continue;
    return absl::InvalidArgumentError(
        Cat("with several programs each needs -n, and ", app.argv(0), " has none"));
  }
  return result;
}

std::string RunUsage(std::string_view command) {
  constexpr size_t kHelpColumn = 28;
  std::string usage =
      Cat("Usage: muster ", command,
          " [OPTIONS] PROGRAM [ARG...] [: [OPTIONS] PROGRAM [ARG...]]...\n\nOptions:\n");
  for (const Option& option : kOptions) {
    std::string line = "  " + Spelling(option.names[0]);
    for (const std::string_view alias : std::span(option.names).subspan(1)) {
      if (!alias.empty()) line += ", " + Spelling(alias);
    }
    line += Cat(" ", option.value);
    line.resize(std::max(kHelpColumn, line.size() + 1), ' ');
    usage += Cat(line, option.help, "\n");
  }
  return usage;
}

}  // namespace muster::cli
