// The command line of `muster run`.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cli/dialects/arguments.h"
#include "common/text.h"

namespace muster {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

absl::StatusOr<cli::RunArguments> Parse(const std::vector<std::string>& words) {
  return cli::ParseRunArguments(words, "/here");
}

TEST(RunArgumentsTest, OptionsTakeOneOrTwoDashesAndStopAtTheProgram) {
  const v1::JobSpec spec = Parse({"--np", "3", "-timeout=1.5", "-wdir", "sub", "app", "-n", "9",
                                  ":", "-n", "1", "-x", "A=b", "--", "-odd"})
                               ->spec;
  EXPECT_EQ(spec.timeout().nanos(), 500'000'000);
  ASSERT_EQ(spec.apps_size(), 2);
  EXPECT_EQ(spec.apps(0).count(), 3);
  EXPECT_EQ(spec.apps(0).working_directory(), "/here/sub");
  EXPECT_THAT(spec.apps(0).argv(), ElementsAre("app", "-n", "9"));
  EXPECT_THAT(spec.apps(1).argv(), ElementsAre("-odd"));
  EXPECT_EQ(spec.apps(1).environment_directives(0).value(), "b");
}

TEST(RunArgumentsTest, OptionsSayWhichFailuresCount) {
  const v1::JobSpec hydra = Parse({"-disable-auto-cleanup", "app"})->spec;
  EXPECT_TRUE(hydra.recoverable() && hydra.keep_first_failure());
  EXPECT_FALSE(Parse({"--recoverable", "app"})->spec.keep_first_failure());
  EXPECT_TRUE(Parse({"--report-child-jobs-separately", "app"})->spec.report_children_separately());
}

TEST(RunArgumentsTest, ACountMayBeJoinedAndANameCutShort) {
  const v1::JobSpec spec = Parse({"-n2", "-oversub", "--report-binding", "a"})->spec;
  EXPECT_EQ(spec.apps(0).count(), 2);
  EXPECT_TRUE(spec.oversubscribe() && spec.placement().report_bindings());
}

TEST(RunArgumentsTest, OpenMpisVariablesLeaveALineOfHydrasAlone) {
  const std::vector<std::string> line = {"-ppn", "2", "-bind-to", "socket", "a"};
  const std::string plain = Parse(line)->spec.DebugString();
  setenv("OMPI_MCA_rmaps_base_ranking_policy", "node", 1);
  EXPECT_EQ(Parse(line)->spec.DebugString(), plain);
  EXPECT_EQ(Parse({"a"})->spec.placement().rank_by(), v1::Placement::RANK_BY_NODE);
  unsetenv("OMPI_MCA_rmaps_base_ranking_policy");
}

TEST(RunArgumentsTest, ATimeHasUnitsOrColons) {
  const std::map<std::string, int> times = {
      {"90", 90},    {"90s", 90},       {"15m", 900}, {"2h", 7200},       {"1h30m", 5400},
      {"1d", 86400}, {"1:00:00", 3600}, {"1:30", 90}, {"1:0:0:5", 86405}, {"1-00:00:05", 86405}};
  for (const auto& [text, seconds] : times)
    EXPECT_EQ(Parse({"--timeout", text, "a"})->spec.timeout().seconds(), seconds) << text;
}

TEST(RunArgumentsTest, IntelsBindingIsHydras) {
  const auto placement_of = [](const std::vector<std::string>& words) {
    return Parse(words)->spec.placement().DebugString();
  };
  for (const auto& [intel, hydra] :
       std::map<std::string, std::string>{{"pin=on;domain=socket", "socket"},
                                          {"domain=4:compact;order=compact", "hwthread:4"},
                                          {"map=3,0-1", "user:3,0,1"},
                                          {"pin=off", "none"}})
    EXPECT_EQ(placement_of({"-ppn", "2", "-binding", intel, "a"}),
              placement_of({"-ppn", "2", "-bind-to", hydra, "a"}))
        << intel;
  EXPECT_TRUE(Parse({"-print-rank-map", "a"})->spec.placement().display_map());
}

TEST(RunArgumentsTest, AMistakeIsNamed) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> mistakes = {
      {{}, "no program"},
      {{"-n", "1", "a", ":"}, "no program"},
      {{"-n"}, "-n needs a value"},
      {{"-n", "-1", "a"}, "-n needs a number above 0, not '-1'"},
      {{"--report", "a"}, "'--report' could be any of --report-bindings, --report-child"},
      {{"--timeout", "1:2:3:4:5", "a"}, "--timeout needs a number of seconds"},
      {{"-binding", "order=scatter", "a"}, "-binding does not support 'order=scatter'"},
      {{"-bind-to", "user:0,a", "a"}, "'a' is not a mask"},
      {{"-H", "a:0", "a"}, "no host with a slot"},
      {{"-n", "99999999999", "a"}, "needs a number"},
      {{"--timeout", "-1", "a"}, "--timeout needs a number of seconds"},
      {{"--grace", "nan", "a"}, "--grace needs a number of seconds"},
      {{"--oversubscribe=yes", "a"}, "takes no value"},
      {{"-x", "=v", "a"}, "-x needs NAME"},
      {{"-", "a"}, "unknown option '-'"},
      {{"-n", "1", "a", ":", "b"}, "b has none"},
      {{"--hostfle", "h", "a"}, "did you mean --hostfile?"},
      {{"--xterm", "0", "a"}, "--xterm is not supported"},
      {{"--map-by", "n", "a"}, "'n' could be any of node, numa"},
      {{"--map-by", "node:span", "a"}, "span needs an object"},
      {{"--map-by", "node", "--ppr", "1:node", "a"}, "mapping is given twice"},
      {{"--bind-to", "core", "--bind-to", "core", "a"}, "binding is given twice"},
      {{"-n", "2", "-c", "1", "a"}, "-c: the program has 2 ranks already"},
      {{"-n", "1", "-outfile-pattern", "a", "a", ":", "-n", "1", "-outfile-pattern", "b", "b"},
       "-outfile-pattern cannot be given for each program"},
      {{"-n", "1", "--timeout", "1", "a", ":", "-n", "1", "--timeout", "2", "b"},
       "--timeout cannot be given for each program"},
      {{"-rmk", "cobalt", "a"}, "-rmk does not support 'cobalt'"},
      {{"--forward-signals", "SIGUSR1,SIGKILL", "a"}, "does not support 'SIGKILL'"},
      {{"--prtemca", "rmaps_default_inherit", "1", "a"}, "does not support rmaps_"},
      {{"--node-timeout", "0", "a"}, "needs more than 0 seconds"},
      {{"--output", "xml", "a"}, "xml is not supported"},
      {{"--hostfile", "/no/such/file", "a"}, "cannot read /no/such/file"},
  };
  for (const auto& [words, complaint] : mistakes)
    EXPECT_THAT(Parse(words).status().ToString(), HasSubstr(complaint));
}

TEST(RunArgumentsTest, SpellingsOfMpirunAndHydraMeanTheSame) {
  const std::vector<std::pair<std::string, std::string>> twins = {
      {"--npersocket 2 --cpus-per-proc 3", "--map-by ppr:2:package:pe=3"},
      {"-bynode -nolocal", "--map-by node:nolocal"},
      {"-map-by socket:PE=2,OVERSUBSCRIBE", "--mapby pack:pe=2 --oversubscribe"},
      {"-bind-to core:2", "--bind-to=core --cpus-per-rank 2"},
      {"-genv A b -genv C=d --mca btl self", "-x A=b -x C=d -x OMPI_MCA_btl=self"},
      {"--timestamp-output --tag-output", "--output tag,timestamp"},
      {"--enable-recovery --allow-run-as-root", "--runtime-options recoverable"},
      {"--display map,bindings", "--display-map --report-bindings"},
      {"--prtemca rmaps_default_mapping_policy :oversubscribe", "--oversubscribe"},
  };
  const auto spec_of = [](const std::string& options) {
    const auto parsed =
        Parse(*spec::SplitCommand(options + " --stdin none --use-hwthread-cpus app"));
    EXPECT_TRUE(parsed.ok()) << parsed.status();
    return parsed.ok() ? parsed->spec.DebugString() : "";
  };
  for (const auto& [one, other] : twins) EXPECT_EQ(spec_of(one), spec_of(other));
}

}  // namespace
}  // namespace muster
