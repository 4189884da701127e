// The older and rarer flags of mpirun and Hydra, each by what it does to real ranks.

#include <utility>

#include "tests/support/sandbox.h"

namespace muster::test {
namespace {

using Cases = std::vector<std::pair<std::string, std::string>>;

class SpellingsTest : public Sandbox {
 protected:
  // The words are split as by a shell.
  Outcome Run(const std::string& words) const {
    return Execute(Inside({"sh", "-c", "$0 run " + words, MusterPath()}));
  }
};

TEST_F(SpellingsTest, OfPlacement) {
  environment_["HWLOC_SYNTHETIC"] = "package:2 core:2 pu:2";
  const Cases cpus_of_each_rank = {
      {"--npersocket 1", "0-3 4-7"},
      {"--ppr 2:package --bind-to-core", "0-1 2-3 4-5 6-7"},
      {"--pernode --bind-to-socket", "0-3"},
      {"-n 2 --bysocket --bind-to-core", "0-1 4-5"},
      {"-n 2 --bycore", "0-1 2-3"},
      {"-n 2 --byslot --bind-to-core", "0-1 2-3"},
      {"-n 2 --bynode --cpus-per-rank 2", "0-3 4-7"},
      {"-n 2 --cpu-list 1,3 --bind-to core", "2-3 6-7"},
      {"-n 2 --use-hwthread-cpus --bind-to hwthread", "0 1"},
      {"-n 2 --bycore --bind-to-none", "PMIX_ERR_NOT_FOUND PMIX_ERR_NOT_FOUND"},
  };
  for (const auto& [flags, expected] : cpus_of_each_rank) {
    const Outcome outcome = Run(flags + " " + ProgramPath("pmix_probe") + " show pmix.cpuset");
    std::string cpus;
    for (const std::string& line : SortedLines(outcome.out)) {
      if (line != "passed") cpus += " " + line.substr(line.find_last_of(" :") + 1);
    }
    EXPECT_EQ(cpus, " " + expected) << flags << ": " << outcome;
  }
  EXPECT_THAT(Run("-n 5 --nooversubscribe true"), FailsWith(125, "cannot fit"));
  EXPECT_THAT(Run("-n 1 -usize 9 " + ProgramPath("pmix_probe") + " show pmix.univ.size").out,
              HasSubstr("u32:9"));
}

TEST_F(SpellingsTest, OfTheEnvironment) {
  environment_.insert({{"A", "a"}, {"B", "b"}});
  WriteScript(PathOf("tuning"), "\xef\xbb\xbf# mine\r\nbtl = self\r\n-x A=tuned");
  const Cases printed = {
      {"-genvnone sh -c 'echo [$A$B]'", "[]"},
      {"-envnone sh -c 'echo [$A$B]'", "[]"},
      {"-envlist B sh -c 'echo [$A$B]'", "[b]"},
      {"-genvnone -genvall sh -c 'echo [$A$B]'", "[ab]"},
      {"--tune tuning sh -c 'echo $OMPI_MCA_btl $A'", "self tuned"},
      {"--pmixmca gds hash printenv PMIX_MCA_gds", "hash"},
      {"-iface lo printenv MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", "lo"},
      {"--set-cwd-to-session-dir sh -c 'echo ${PWD#$MUSTER_JOB_DIR}'", "/files"},
      {"--index-argv-by-rank sh -c 'echo $0'", "sh-0"},
      {"-launcher fork -membind none -rmk user echo ran", "ran"},
  };
  for (const auto& [words, line] : printed)
    EXPECT_THAT(Run("-n 1 " + words), Prints(line + "\n")) << words;
}

TEST_F(SpellingsTest, OfOutputAndEndings) {
  EXPECT_THAT(Run("-n 1 -prepend-pattern '<%r> ' echo out"), Prints("<0> out\n"));
  EXPECT_THAT(Run("-n 1 -errfile-pattern 'err.%r' sh -c 'echo out; echo err >&2' && cat err.0"),
              Prints("out\nerr\n"));
  EXPECT_THAT(Run("-n 1 --runtime-options timeout=0.1 sleep 1000"), ExitsWith(124));
  EXPECT_THAT(Run("-n 2 --runtime-options recoverable sh -c 'exit $PMI_RANK'"),
              FailsWith(0, "goes on without it"));
  EXPECT_THAT(Run("--dvm file:uri true"), FailsWith(2, "'muster up' starts a service"));
}

}  // namespace
}  // namespace muster::test
