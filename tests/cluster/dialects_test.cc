// Command lines beside the launchers that they were written for.

#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

class DialectsTest : public Sandbox {
 protected:
  // After the given lines come generated ones.
  void ExpectSameRanks(const std::string& dialect, const std::string& launcher,
                       const std::string& stack, size_t generated, const Words& lines) const {
    MUSTER_REQUIRE(InTestbed(),
                   "another launcher runs only in private namespaces, which need root");
    const std::string program = ProgramPath("whereabouts-" + stack);
    MUSTER_REQUIRE(Exists(program), stack + " is not installed");
    const Words tools = {MusterPath(), launcher, program, ProgramPath("libmany_cpus.so")};
    EXPECT_THAT(Execute(Inside(Words{"/usr/bin/python3", SourcePath("tests/cluster/dialects.py"),
                                     dialect, "1", std::to_string(generated)} +
                               tools + lines)),
                Prints("0 of " + std::to_string(generated + lines.size()) + " lines differ\n"));
  }
};

TEST_F(DialectsTest, Hydra) {
  const Words lines = {"-n 2 -ppn 2 -bind-to socket ./a",
                       "-bind-to socket -n 1 ./a : -n 1 ./a",
                       "-machinefile bare -np 4 ./a",
                       "./a",
                       "./a : ./a",
                       "-hosts n1,n2 -np 0 ./a",
                       "-hosts n1,n2 -ppn 2 -map-by socket -bind-to core ./a",
                       "-bind-to user:0,1 -n 3 ./a",
                       "-n 4 -bind-to socket env A=1 ./a"};
  ExpectSameRanks("hydra", "mpiexec.hydra", "mpich4", 100, lines);
}

TEST_F(DialectsTest, HydraOfMpich5) {
  ExpectSameRanks("hydra", ToolPath("mpich5/bin/mpiexec"), "mpich5", 30,
                  {"-bind-to user:0-3+8x2,5 -n 4 ./a"});
}

TEST_F(DialectsTest, OpenMpi4) {
  ExpectSameRanks(
      "openmpi4", "mpirun.openmpi", "openmpi4", 25,
      {"-H n1:8 -n 4 --map-by socket ./a",
       "-H n1:4,n2:4 -npernode 2 -map-by slot --bind-to core -n 4 ./a",
       "-H n1:2,n2:1 -np 0 --bind-to core ./a", "--hostfile idle --bind-to none ./a",
       "--hostfile slots --mca rmaps_ppr_n_pernode 3 --mca hwloc_base_binding_policy socket ./a",
       "--hostfile bare --mca orte_set_default_slots 2 --bind-to none -n 4 ./a",
       "--hostfile repeated --mca rmaps seq --bind-to none -n 4 ./a"});
}

TEST_F(DialectsTest, OpenMpi5) {
  ExpectSameRanks(
      "openmpi5", ToolPath("openmpi5/bin/mpirun"), "openmpi5", 15,
      {"-H n1:8 -n 4 --map-by socket ./a", "-H n1:8 -n 2 --bind-to core --report-binding ./a",
       "-H n1:8,n2:8 --cpus-per-rank 3 -n 4 ./a : -n 2 ./a",
       "-H n1:4,n2:4 --map-by rankfile:file=ranks -n 3 ./a",
       "-H n1:8 --prtemca rmaps_default_mapping_policy l3cache -n 3 ./a"});
}

TEST_F(DialectsTest, HostsMayBeIpv6Addresses) {
  MUSTER_REQUIRE(InTestbed(), "a cluster of network namespaces needs root");
  WriteScript(PathOf("login"),
              "#!/bin/sh\nhost=n${1#fd00::}; shift\nexec on-host $host sh -c \"$*\"\n");
  WriteScript(PathOf("hosts"), "fd00::1 slots=1\n[fd00::2]:2\n");
  for (const Words& hosts : {Words{"-H", "fd00::1,[fd00::2]:2"}, Words{"--hostfile", "hosts"}}) {
    const Outcome outcome =
        Muster(Words{"run", "--launch-agent", "./login"} + hosts + Words{"hostname"});
    EXPECT_THAT(SortedLines(outcome.out), ::testing::ElementsAre("n1", "n2", "n2")) << outcome;
  }
}

}  // namespace
}  // namespace muster::test
