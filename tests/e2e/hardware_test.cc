// GPUs and network cards, on a topology from a file and with stand-ins for the vendors' libraries.

#include <filesystem>

#include "tests/support/sandbox.h"

namespace muster::test {
namespace {

using ::testing::ElementsAre;

class HardwareTest : public Sandbox {
 protected:
  void SetUp() override { environment_["HWLOC_XMLFILE"] = SourcePath("tests/data/four_gpus.xml"); }

  // See tests/programs/gpu_libraries.c.
  void Install(const std::string& devices) {
    for (const char* name : {"libnvidia-ml.so.1", "libamdhip64.so.7", "libze_loader.so.1"})
      std::filesystem::create_symlink(ProgramPath("libgpu_libraries.so"), PathOf(name));
    environment_.insert({{"MOCK_GPUS", devices}, {"LD_LIBRARY_PATH", directory_.path()}});
  }

  // What each of so many ranks with one GPU has, or that they do not fit.
  Words Shown(int ranks, const std::string& text, const Words& options = {}) const {
    const Outcome outcome =
        Execute(Script(ranks, "echo " + text, Words{"--gpus-per-rank", "1"} + options));
    return outcome.status == 0 ? SortedLines(outcome.out) : Words{"refused"};
  }
};

TEST_F(HardwareTest, OnlyTheGpusOfThisContainerCount) {
  Install("xnxn");
  EXPECT_THAT(Shown(2, "$CUDA_VISIBLE_DEVICES"), ElementsAre("0", "1"));
  EXPECT_THAT(Shown(3, "none"), ElementsAre("refused"));
}

TEST_F(HardwareTest, TheCallersListMayHaveNumbersUuidsAndMigDevices) {
  Install("nnnm");
  const auto with = [&](const std::string& list, int ranks) {
    environment_["CUDA_VISIBLE_DEVICES"] = list;
    EXPECT_THAT(Shown(ranks + 1, "none"), ElementsAre("refused")) << list;
    return Shown(ranks, "$CUDA_VISIBLE_DEVICES");
  };
  EXPECT_THAT(with("2,1", 2), ElementsAre("1", "2"));
  EXPECT_THAT(with("GPU-003-ab,GPU-001", 2), ElementsAre("0", "2"));
  EXPECT_THAT(with("MIG-104-ab,MIG-204-ab", 2), ElementsAre("MIG-104-ab", "MIG-204-ab"));
}

TEST_F(HardwareTest, InAnotherOrderOfDevicesRanksGetUuids) {
  Install("nn");
  environment_["CUDA_DEVICE_ORDER"] = "FASTEST_FIRST";
  EXPECT_THAT(Shown(2, "$CUDA_DEVICE_ORDER $CUDA_VISIBLE_DEVICES"),
              ElementsAre("FASTEST_FIRST GPU-001-ab", "FASTEST_FIRST GPU-002-ab"));
}

TEST_F(HardwareTest, AmdsIntegratedGraphicsDoNotCountAndHipsListIsHonoured) {
  Install("Aaaa");
  EXPECT_THAT(Shown(3, "$ROCR_VISIBLE_DEVICES"), ElementsAre("1", "2", "3"));
  environment_["HIP_VISIBLE_DEVICES"] = "3";
  EXPECT_THAT(Shown(1, "$ROCR_VISIBLE_DEVICES ${HIP_VISIBLE_DEVICES-unset}"),
              ElementsAre("3 unset"));
  EXPECT_THAT(Shown(2, "none"), ElementsAre("refused"));
}

TEST_F(HardwareTest, IntelsIntegratedGraphicsKeepTheirNumberInTheMask) {
  Install("Zzz");
  EXPECT_THAT(Shown(2, "$ZE_AFFINITY_MASK"), ElementsAre("1", "2"));
}

TEST_F(HardwareTest, UnderTorchEachRankSeesTheGpusOfAll) {
  const std::string text = "$LOCAL_RANK $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS";
  EXPECT_THAT(Shown(2, text, {"--torch-env"}), ElementsAre("0 0,1 1", "1 0,1 1"));
  EXPECT_THAT(Shown(2, text, {"--torch-env", "--cpus-per-rank", "2"}),
              ElementsAre("0 0,1 2", "1 0,1 2"));
  environment_["OMP_NUM_THREADS"] = "7";
  EXPECT_THAT(Shown(2, text, {"--torch-env", "--cpus-per-rank", "2"}),
              ElementsAre("0 0,1 7", "1 0,1 7"));
}

TEST_F(HardwareTest, EachRankFindsTheCardThatIsNearest) {
  const Outcome outcome = Muster({"run", "-n", "4", "--map-by", "ppr:2:package", "--bind-to",
                                  "core", ProgramPath("pmix_probe"), "nearness"});
  EXPECT_THAT(SortedLines(outcome.out),
              ElementsAre("0 mlx5_0 u16:0 package", "1 mlx5_0 u16:1 package", "2 mlx5_1 u16:0 node",
                          "3 mlx5_1 u16:1 node", "passed", "passed", "passed", "passed"))
      << outcome;
}

TEST_F(HardwareTest, MpichIsHandedEveryDeviceOfTheMachine) {
  const std::string script = R"(
    ask() { echo "$1" >&$PMI_FD; read -r reply <&$PMI_FD; }
    value() { grep -oP " $1=\K\S+" <<<$reply; }
    ask 'cmd=init pmi_version=1 pmi_subversion=1'; ask cmd=get_my_kvsname
    ask "cmd=get kvsname=$(value kvsname) key=PMI_hwloc_xmlfile"
    grep -c 'type="PCIDev"' $(value value); ask cmd=finalize)";
  EXPECT_THAT(Muster({"run", "-n", "1", "bash", "-c", script}), Prints("6\n"));
  environment_.erase("HWLOC_XMLFILE");
  const Outcome devices =
      Execute(Inside({"sh", "-c", "cat /sys/bus/pci/devices/*/class | grep -vc ^0x060[04]"}));
  // The second time it is from the cache.
  for (int time = 0; time < 2; ++time)
    EXPECT_GE(std::stoi(Muster({"run", "-n", "1", "bash", "-c", script}).out),
              std::stoi(devices.out));
}

}  // namespace
}  // namespace muster::test
