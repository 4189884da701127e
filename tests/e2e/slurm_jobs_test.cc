// sbatch, srun and salloc, in what cannot be held against Slurm's own.

#include "tests/support/service.h"

namespace muster::test {
namespace {

using ::testing::ElementsAre;

class SlurmJobsTest : public Service {
 protected:
  void SetUp() override {
    Service::SetUp();
    ASSERT_THAT(Muster({"links", "slurm", "--slurm"}), ExitsWith(0));
  }

  Outcome Shell(const std::string& script) const {
    return Execute(Inside({"sh", "-c", "PATH=$PWD/slurm:$PATH; " + script}));
  }
  Outcome RunScript(const std::string& text) const {
    WriteScript(PathOf("job.sh"), text);
    return Shell("sbatch --quiet --wait -o log job.sh && cat log");
  }
};

TEST_F(SlurmJobsTest, TheCommandsAreMadeOnlyOnRequest) {
  ASSERT_THAT(Muster({"links", "plain"}), ExitsWith(0));
  EXPECT_THAT(Shell("ls plain"), Prints("mpiexec\nmpirun\n"));
  EXPECT_THAT(Shell("ls slurm | wc -l; sbatch --version"), Prints("10\nslurm 22.05.8\n"));
}

TEST_F(SlurmJobsTest, WhatCannotBeHonouredIsRefusedByName) {
  for (const char* option : {"--begin=16:00", "--reservation=x", "--hint=multithread", "--tmp=1G",
                             "--gres=fpga:1", "--dependency=afternotok:1", "--licenses=a"}) {
    const std::string name = std::string(option).substr(0, std::string(option).find('='));
    EXPECT_THAT(Shell(std::string("sbatch --wrap true ") + option), FailsWith(1, name));
  }
  EXPECT_THAT(RunScript("#!/bin/sh\n\n#SBATCH --time=soon\ntrue"),
              FailsWith(1, "sbatch: error: job.sh:3: --time needs minutes"));
  EXPECT_THAT(Shell("sbatch -C fast --wrap true"), FailsWith(1, "Invalid feature"));
  EXPECT_THAT(Shell("sbatch -N 2 --wrap true"), FailsWith(1, "submission failed"));
  EXPECT_THAT(Shell("sbatch -A x -p any --mail-type=END --wrap true"),
              Prints("Submitted batch job 1\n"));
}

TEST_F(SlurmJobsTest, WhatWouldGoAstrayIsRefused) {
  EXPECT_THAT(RunScript("#!/bin/sh\n#SBATCH --workdir ~/work\ntrue").err,
              HasSubstr("--workdir begins with '~'"));
  EXPECT_THAT(RunScript("#!/bin/sh\n#SBATCH -e ~/logs/err\ntrue"),
              FailsWith(1, "job.sh:2: --error begins with '~'"));
  EXPECT_THAT(Shell("srun -l -o file true"), FailsWith(1, "--label is not supported with"));
  WriteScript(PathOf("job.sh"), "#!/bin/sh\n#SBATCH --test-only\ntrue");
  EXPECT_THAT(Muster({"batch", "job.sh"}), FailsWith(2, "--test-only"));
}

TEST_F(SlurmJobsTest, OptionsThatAreTakenAreHonoured) {
  EXPECT_THAT(Shell("echo hi | srun -n 2 --input=ALL cat"), Prints("hi\nhi\n"));
  EXPECT_THAT(Shell("srun -O -n 8 echo | wc -l"), Prints("8\n"));
  EXPECT_THAT(Shell("sbatch -Q -W -a 1-3%1 --wrap 'exit $SLURM_ARRAY_TASK_ID'"), ExitsWith(3));
  EXPECT_THAT(Shell("ulimit -Sn 99; for list in NOFILE NONE; do "
                    "srun --propagate=$list sh -c 'ulimit -n'; done | grep -cx 99"),
              Prints("1\n"));
}

TEST_F(SlurmJobsTest, AStepHasTheCommandsAlthoughItsUserHasNoLinks) {
  WriteScript(PathOf("job.sh"),
              "#!/bin/sh\n#SBATCH -n 2 -o log\nsrun sh -c \"scontrol show hostnames 'a[1]'\"");
  ASSERT_THAT(Muster({"batch", "job.sh"}), Prints("1\n"));
  ASSERT_THAT(Muster({"wait", "1"}), Prints(""));
  EXPECT_THAT(Shell("cat log"), Prints("a1\na1\n"));
}

TEST_F(SlurmJobsTest, TimesAndSizesHaveSlurmsUnits) {
  const auto timeout_of = [&](const std::string& time) {
    return Shell(MusterPath() + " ps $(sbatch --parsable -H -t " + time +
                 " --wrap true) | sed -n 's/^timeout *//p'");
  };
  EXPECT_THAT(timeout_of("90"), Prints("1:30:00\n"));
  EXPECT_THAT(timeout_of("2:01"), Prints("0:03:00\n"));
  EXPECT_THAT(timeout_of("1-2"), Prints("26:00:00\n"));
  EXPECT_THAT(timeout_of("1-0:5"), Prints("24:05:00\n"));
  EXPECT_THAT(timeout_of("UNLIMITED"), Prints(""));
  EXPECT_THAT(RunScript("#!/bin/sh\n#SBATCH -n 2 --mem=300\n" + MusterPath() +
                        " nodes --json | grep used_memory"),
              Prints("   \"used_memory_bytes\": \"314572800\",\n"));
}

TEST_F(SlurmJobsTest, AScriptMeansTheSameHoweverItWasSaved) {
  const std::string plain = "#!/bin/sh\r\n#SBATCH -n 2 # two\r\necho $SLURM_NTASKS\r\n";
  for (const std::string& text :
       {plain, "\xef\xbb\xbf" + plain,
        std::string("#!/bin/sh\n#SBATCH\u00a0\u2013ntasks=2\necho $SLURM_NTASKS")})
    EXPECT_THAT(RunScript(text), Prints("2\n"));
}

TEST_F(SlurmJobsTest, MusterBatchReadsTheLinesAndItsOwnOptionsOverrideThem) {
  WriteScript(PathOf("job.sh"),
              "#!/bin/bash -l\n#SBATCH -n 2 -J 'a b'\nsrun printenv SLURM_JOB_NAME");
  ASSERT_THAT(Muster({"batch", "job.sh"}), Prints("1\n"));
  ASSERT_THAT(Muster({"wait", "1"}), Prints(""));
  EXPECT_THAT(Shell("cat slurm-1.out"), Prints("a b\na b\n"));
  ASSERT_THAT(Muster({"batch", "-n", "3", "--name", "c", "-o", "log", "job.sh"}), ExitsWith(0));
  ASSERT_THAT(Muster({"wait", "c"}), Prints(""));
  EXPECT_THAT(Shell("cat log"), Prints("c\nc\nc\n"));
}

TEST_F(SlurmJobsTest, AnExclusiveJobHoldsItsNodeAndStillHasItsOwnNumberOfTasks) {
  EXPECT_THAT(RunScript("#!/bin/sh\n#SBATCH --exclusive -n 2\nsrun echo a; mpirun echo b; " +
                        MusterPath() + " nodes --json | grep used_slots"),
              Prints("a\na\nb\nb\n   \"used_slots\": 4,\n"));
}

TEST_F(SlurmJobsTest, WholeNodesWithoutANumberOfTasksAreFilledByMpirunAndNotBySrun) {
  EXPECT_THAT(RunScript("#!/bin/sh\n#SBATCH --exclusive\nsrun echo a; mpirun echo b"),
              Prints("a\nb\nb\nb\nb\n"));
}

TEST_F(SlurmJobsTest, ATaskThatFailsLeavesTheOthersRunningUnlessAsked) {
  const std::string tasks =
      " -n 2 sh -c '[ $SLURM_PROCID = 0 ] && exit 3; sleep 1; echo on; exit 2'";
  const Outcome outcome = Shell("srun" + tasks);
  EXPECT_THAT(outcome, FailsWith(3, "srun: error: task 0: Exited with exit code 3"));
  EXPECT_EQ(outcome.out, "on\n");
  EXPECT_THAT(Shell("srun -K -n 2 sh -c '[ $SLURM_PROCID = 0 ] && exit 3; sleep 1000'"),
              ExitsWith(3));
}

TEST_F(SlurmJobsTest, AStepHasWhatItsScriptHasSetAndNoThreadCountOfTheJobs) {
  EXPECT_THAT(RunScript("#!/bin/sh\n#SBATCH -c 2 --export=ALL,WORD=old\nWORD=new\n"
                        "srun -c 1 sh -c 'echo $WORD ${OMP_NUM_THREADS-1}'"),
              Prints("new 1\n"));
}

TEST_F(SlurmJobsTest, TheWordAllWithinAQuotedValueExportsNothingElse) {
  EXPECT_THAT(Shell(R"(OTHER=1 srun --export 'SETS="a,all,b"' /bin/sh -c 'echo ${OTHER-none}')"),
              Prints("none\n"));
}

TEST_F(SlurmJobsTest, SallocAndSrunNeedNoService) {
  const Outcome outcome =
      Shell("MUSTER_HOME=$PWD/other salloc -n 1 sh -c 'srun -l echo $SLURM_JOB_NAME; exit 4'");
  EXPECT_THAT(outcome, ExitsWith(4));
  EXPECT_THAT(Lines(outcome.out), ElementsAre("0: sh"));
}

}  // namespace
}  // namespace muster::test
