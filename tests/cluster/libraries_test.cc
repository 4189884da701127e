// The libraries of scripts/test-libraries, on one node and across nodes.

#include "tests/cluster/cluster.h"
#include "tests/support/dynamic_mpi.h"

namespace muster::test {
namespace {

const Words kOneNode = {"-H", "localhost:4"};

Words TwoNodes() { return {"-H", "n1:2,n2:2", "--launch-agent", SourcePath("bench/ssh-stand-in")}; }

class InPrivateNetwork : public Sandbox {
 protected:
  void SetUp() override {
    MUSTER_REQUIRE(InTestbed(), "a cluster of network namespaces needs root");
  }

  void ExpectOneWorld(const Words& command) const {
    const Outcome near = Muster(Words{"run"} + kOneNode + command);
    EXPECT_EQ(SortedLines(near.out), AllreduceLines(4, 4)) << near;
    const Outcome far = Muster(Words{"run"} + TwoNodes() + command);
    EXPECT_EQ(SortedLines(far.out), AllreduceLines(4, 2)) << far;
  }
};

class FurtherMpiTest : public DynamicMpi<InPrivateNetwork> {
 protected:
  void SetUp() override {
    InPrivateNetwork::SetUp();
    const std::string prefix = ToolPath(GetParam());
    environment_["OMPI_MCA_mpi_yield_when_idle"] = "1";
    if (GetParam() == "intelmpi") {
      environment_["I_MPI_PMI_LIBRARY"] = "/usr/lib64/libpmi2.so";  // As on sites with Slurm.
      return;
    }
    if (!GetParam().starts_with("openmpi")) return;
    environment_.insert({{"OPAL_DESTDIR", prefix}, {"PMIX_DESTDIR", prefix}});
    // Debian's file of parameters keeps it to loopback.
    if (GetParam() == "openmpi6") environment_["OMPI_MCA_btl_tcp_if_include"] = "10.77.0.0/24";
    if (GetParam() == "openmpi410")
      libraries_ = {"-x", "LD_LIBRARY_PATH=" + prefix + "/usr/lib/x86_64-linux-gnu"};
  }

  Words libraries_;
};

INSTANTIATE_TEST_SUITE_P(Stacks, FurtherMpiTest,
                         ::testing::Values("intelmpi", "mpichpmix", "mvapich", "openmpi410",
                                           "openmpi6"),
                         ParameterAsName());

TEST_P(FurtherMpiTest, FormsOneWorld) {
  ExpectOneWorld(libraries_ + Words{ProgramPath("allreduce-" + GetParam())});
}

TEST_P(FurtherMpiTest, Aborts) {
  EXPECT_THAT(Muster(Words{"run", "-n", "2"} + libraries_ +
                     Words{ProgramPath("mpi_failure-" + GetParam()), "abort"}),
              ExitsWith(7));
}

TEST_P(FurtherMpiTest, Spawns) {
  for (const Words& hosts : {kOneNode, TwoNodes()})
    EXPECT_THAT(Execute(Scenario(2, {"merge"}, hosts + libraries_)).out, HasSubstr("merged 4\n"));
}

TEST_P(FurtherMpiTest, SpawnedChildrenGetEveryArgument) {
  ExpectLines(2, "multiple", {"app 0 of 2 in /:[a b][][c\\d]", "app 1 of 2 in /usr:"},
              kOneNode + libraries_);
}

TEST_P(FurtherMpiTest, TwoLaunchesMeetByName) {
  // Over UCX its address is too long for a port's name, as that of MPICH 5 is.
  if (GetParam() == "mvapich") UseInterface("lo");
  ASSERT_THAT(Muster({"up"}), ExitsWith(0));
  Process server(Scenario(2, {"server"}, libraries_));
  EXPECT_THAT(Muster({"lookup", "--wait", "--timeout", "20", "ocean"}), ExitsWith(0));
  EXPECT_THAT(Execute(Scenario(2, {"client"}, libraries_)), ExitsWith(0));
  EXPECT_THAT(server.Wait(), Prints("met 4\n"));
  EXPECT_THAT(Muster({"down"}), ExitsWith(0));
}

class OpenMpi6Test : public FurtherMpiTest {};
INSTANTIATE_TEST_SUITE_P(Stacks, OpenMpi6Test, ::testing::Values("openmpi6"), ParameterAsName());

TEST_P(OpenMpi6Test, OpensSessionsAlsoOverUcx) {
  const Words ucx = {"--mca",           "pml", "ucx", "--mca", "pml_ucx_tls", "any", "--mca",
                     "pml_ucx_devices", "any"};
  for (const Words& options : {kOneNode, kOneNode + ucx, TwoNodes()})
    ExpectLines(4, "sessions", Words(8, "session of 4"), options);
}

TEST_P(OpenMpi6Test, NeedsNoPreload) {
  ExpectOneWorld({"env", "-u", "LD_PRELOAD", ProgramPath("allreduce-openmpi6")});
}

class FurtherProgramsTest : public InPrivateNetwork {};

TEST_F(FurtherProgramsTest, TheShimHasEverySymbolThatTheLibrariesImport) {
  const std::string script = R"(
    find "$@" -type f -regex '.*/\(libmpi\|libopen.[mp]\|liboshmem\|mca_pmix_ext\)[^/]*so[.0-9]*' | xargs nm -Du 2>/dev/null |
      awk '$2 ~ /^(PMIx|pmix)_/ {sub(/@.*/, "", $2); print $2}' | sort -u >imported
    [ $(wc -l <imported) -gt 90 ] && nm -D --defined-only "${0%/*}/../libexec/muster/libpmix.so.2" | awk '{print $3}' | sort -u | comm -23 imported -)";
  EXPECT_THAT(
      Execute(Inside({"sh", "-c", script, MusterPath(), ToolPath("openmpi410"),
                      ToolPath("openmpi6"), ToolPath("intelmpi/lib"), ToolPath("mpichpmix")})),
      Prints(""));
}

TEST_F(FurtherProgramsTest, NvshmemBootstrapsByEachProtocol) {
  for (const std::string protocol : {"pmi", "pmi2", "pmix"}) {
    const Words job = {ProgramPath("nvshmem_bootstrap"),
                       ToolPath("nvshmem/lib/nvshmem_bootstrap_" + protocol + ".so.3")};
    for (const Words& hosts : {kOneNode, TwoNodes()}) {
      const Outcome outcome = Muster(Words{"run"} + hosts + job);
      EXPECT_THAT(outcome, ExitsWith(0)) << protocol;
      EXPECT_EQ(SortedLines(outcome.out), (Words{"0 of 4", "1 of 4", "2 of 4", "3 of 4"}));
    }
  }
}

TEST_F(FurtherProgramsTest, PyTorchReducesOverGloo) {
  const std::string program = R"(
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
os.write(1, f"{total.item()} {os.environ['LOCAL_RANK']} {torch.get_num_threads()}\n".encode())
dist.destroy_process_group())";
  const Words job = {"--torch-env", ToolPath("pytorch/bin/python"), "-c", program};
  const Outcome near = Muster(Words{"run"} + kOneNode + job);
  EXPECT_EQ(SortedLines(near.out), (Words{"10 0 1", "10 1 1", "10 2 1", "10 3 1"})) << near;
  const Outcome far = Muster(Words{"run"} + TwoNodes() + job);
  EXPECT_EQ(SortedLines(far.out), (Words{"10 0 1", "10 0 1", "10 1 1", "10 1 1"})) << far;
}

TEST_F(FurtherProgramsTest, AnMpi4pyPoolNeedsNoLauncherInFront) {
  ASSERT_THAT(Muster({"links", "bin"}), ExitsWith(0));
  environment_["PATH"] = PathOf("bin") + ":/usr/bin:/bin";
  WriteScript(PathOf("pool.py"), R"(
from mpi4py.futures import MPIPoolExecutor
if __name__ == "__main__":
    with MPIPoolExecutor(max_workers=3) as pool:
        print(sum(pool.map(abs, range(10)))))");
  EXPECT_THAT(Execute(Inside({"sh", "-c", ToolPath("mpi4py/bin/python") + " pool.py | cat"})),
              Prints("45\n"));
}

// The image is a directory with the host's /usr, and so has no file of Muster's.
TEST_F(FurtherProgramsTest, ProgramsRunInsideApptainer) {
  const std::string make =
      R"(mkdir -p image/usr image/var/tmp image/etc image/opt && ln -s usr/bin usr/lib usr/lib64 image &&
    cp -a /etc/alternatives /etc/ld.so.cache /etc/passwd /etc/group image/etc && cp "$@" image/opt)";
  ASSERT_THAT(Execute(Inside({"sh", "-c", make, "-", ProgramPath("allreduce-openmpi5"),
                              ProgramPath("allreduce-mpich5")})),
              Prints(""));
  environment_["PATH"] = ToolPath("apptainer/bin") + ":" + std::getenv("PATH");
  environment_["OMPI_MCA_mpi_yield_when_idle"] = "1";
  EXPECT_THAT(Muster({"run", "-n", "1", "apptainer", "-q", "exec", "--userns", "--bind", "/usr",
                      PathOf("image"), "sh", "-c", "echo $LD_PRELOAD"}),
              Prints("\n"));
  // Under any launcher, a rank cannot read the memory of one in another user namespace.
  environment_.insert({{"MPIR_CVAR_CH4_CMA_ENABLE", "0"}, {"UCX_TLS", "tcp,self"}});
  for (const std::string stack : {"openmpi5", "mpich5"})
    ExpectOneWorld({"apptainer", "-q", "exec", "--userns", "--bind", "/usr," + ToolPath(stack),
                    PathOf("image"), "/opt/allreduce-" + stack});
}

// The image is Debian 11, whose glibc 2.31 cannot load the shim, and the shim's path is in it.
TEST_F(FurtherProgramsTest, AScriptStartsAnImageThatIsTooOldForTheShim) {
  const std::string image = ToolPath("openmpi410");
  const std::string make = R"(lib=$0/usr/lib/x86_64-linux-gnu &&
    gcc -nodefaultlibs -B$lib -I$lib/openmpi/include $1 -o allreduce -Wl,--allow-shlib-undefined \
      $lib/libmpi.so.40 $0/lib/x86_64-linux-gnu/libc.so.6 $lib/libc_nonshared.a)";
  ASSERT_THAT(Execute(Inside({"sh", "-c", make, image, SourcePath("examples/allreduce.c")})),
              ExitsWith(0));
  environment_["PATH"] = ToolPath("apptainer/bin") + ":" + std::getenv("PATH");
  environment_["OMPI_MCA_mpi_yield_when_idle"] = "1";
  const std::string installation = MusterPath().substr(0, MusterPath().rfind("/bin/"));
  WriteScript(PathOf("job"), "exec apptainer -q exec --userns --bind " + installation + "," +
                                 PathOf("allreduce") + " " + image + " " + PathOf("allreduce"));
  ExpectOneWorld({PathOf("job")});
}

}  // namespace
}  // namespace muster::test
