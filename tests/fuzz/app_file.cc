// The file of `muster run --app`, and through it every option and the builder.

#include <unistd.h>

#include "cli/dialects/arguments.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/fake_system.h"
#include "tests/fuzz/targets.h"

namespace muster::fuzz {

void AppFile(std::string_view input) {
  // Options such as -x read the environment, and would make the outcome depend on it.
  static char variable[] = "NAME=value";
  static char* variables[] = {variable, nullptr};
  char** const own_variables = std::exchange(environ, variables);

  const spec::UserFile file{"apps", std::string(input)};
  FakeFiles() = {{file.path, file.bytes},
                 {"hosts", "a slots=2\nb\n^c\n"},
                 {"ranks", "rank 0=a slot=0\nrank 1=+n1 slot=1:0-1\n"},
                 {"tune", "btl = self\n-x NAME --mca pml ob1\n"}};
  const auto run = cli::ParseRunArguments(std::vector<std::string>{"--app", file.path}, "/home");
  environ = own_variables;

  if (!run.ok()) {
    // What is wrong only with the job as a whole has no line.
    const bool of_file = std::string(run.status().message()).starts_with(file.path + ":");
    return of_file ? CheckNamesPlace(run.status(), file) : CheckIsRefusal(run.status());
  }
  MUSTER_CHECK(!run->spec.apps().empty());
  for (const v1::App& app : run->spec.apps()) {
    MUSTER_CHECK(!app.argv().empty() && !app.argv(0).empty());
    MUSTER_CHECK(app.count() > 0 || run->spec.apps_size() == 1);
  }
  CheckTravels(run->spec);
}

}  // namespace muster::fuzz
