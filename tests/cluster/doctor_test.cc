// `muster doctor`, on hosts that each lack something.

#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::Not;

class DoctorTest : public Cluster {
 protected:
  // `setup` runs on each host before its agent does, with mounts of its own.
  Outcome Doctor(const std::string& setup, const Words& words) const {
    WriteScript(PathOf("login"),
                "#!/bin/sh\nhost=$1; shift\n[ -e /run/netns/$host ] || "
                "{ echo \"ssh: Could not resolve hostname $host\" >&2; exit 255; }\n"
                "exec on-host $host sh -c '. ./setup; cd /; exec \"$@\"' - \"$@\"\n");
    WriteScript(PathOf("setup"), setup);
    return Muster(
        Words{"doctor", "--no-service", "--launch-agent", "./login", "--launch-timeout", "5"} +
        words);
  }
};

TEST_F(DoctorTest, NamesTheMpiOfAProgramAndItsWayIn) {
  const Variables expected = {{"openmpi4", "Open MPI v4.1.*own libpmix"},
                              {"openmpi416", "Open MPI v4.1.6.*gateway"},
                              {"openmpi5", "Open MPI v5.*own libpmix"},
                              {"mpich5", "MPICH Version: 5.*PMI_FD"}};
  for (const auto& [stack, lines] : expected) {
    MUSTER_REQUIRE(Exists(ProgramPath("allreduce-" + stack)), stack + " is not installed");
    const Outcome outcome = Doctor("", {"env", "A=1", ProgramPath("allreduce-" + stack)});
    EXPECT_THAT(outcome, ExitsWith(0));
    EXPECT_THAT(outcome.out,
                AllOf(ContainsRegex(lines), HasSubstr("No problem"), Not(HasSubstr("rank 0"))));
  }
}

TEST_F(DoctorTest, EachHostIsExaminedThoughOthersFail) {
  ASSERT_THAT(Execute(Inside({"sh", "-c", "mkdir work && cp /bin/true work/app"})), Prints(""));
  const Outcome outcome = Doctor(R"(case $(hostname) in
    n2) mount -t tmpfs none work; mount -t tmpfs -o size=64m none /dev/shm;;
    n3) mount -t tmpfs none /sys/class; mkdir -p /sys/class/infiniband/mlx5_0/ports/1
        echo '1: DOWN' > /sys/class/infiniband/mlx5_0/ports/1/state; ulimit -l 64;;
    n4) mount -t tmpfs none "$PWD";;
    esac)",
                                 {"-H", "n1,n2,nowhere,n3,n4", "--wdir", "work", "./app"});
  EXPECT_THAT(outcome, ExitsWith(1));
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("Addresses  10.77.0.1,"), Not(HasSubstr("Problem: n1")),
                                 HasSubstr("RDMA cards mlx5_0 DOWN"),
                                 HasSubstr("nowhere\n  Check the spelling")));
  for (const char* problem :
       {"n2: ./app is not found\n  Put it", "n2: /dev/shm has only 64 MiB",
        "nowhere: cannot start an agent on nowhere: ssh: Could not resolve",
        "n3: no port of its RDMA cards", "n3: ranks may lock only", "n4: ranks cannot enter"})
    EXPECT_THAT(outcome.out, HasSubstr(std::string("Problem: ") + problem));
}

TEST_F(DoctorTest, NamesALibraryThatAHostLacks) {
  const std::string program = ProgramPath("allreduce-mpich5");
  MUSTER_REQUIRE(Exists(program), "mpich5 is not installed");
  const Outcome outcome =
      Doctor("[ $(hostname) = n1 ] || mount -t tmpfs none " + ToolPath("mpich5"),
             {"-H", "n1,n2", program});
  EXPECT_THAT(outcome.out,
              ContainsRegex("Problem: n2: .* needs libmpi.so.12, which the loader does not find"));
}

TEST_F(DoctorTest, FindsHostsThatCannotReachEachOther) {
  Cut("n1", "n2");
  const Outcome outcome = Doctor("", {"-H", "n1,n2"});
  EXPECT_THAT(outcome, ExitsWith(1));
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("Problem: the hosts cannot reach each other"),
                                 Not(HasSubstr("Reached    no"))));
  Heal("n1");
  EXPECT_THAT(Doctor("", {"-H", "n1,n2"}), ExitsWith(0));
}

TEST_F(DoctorTest, ExaminesTheNodesOfACluster) {
  StartAll();
  const Outcome outcome = Muster({"doctor", "true"});
  EXPECT_THAT(outcome, ExitsWith(0));
  EXPECT_EQ(CountOf(outcome.out, "Reached    yes"), kHosts) << outcome;
  EXPECT_THAT(Muster({"doctor", "--controller", "head:1"}).out, HasSubstr("Start the controller"));
}

}  // namespace
}  // namespace muster::test
