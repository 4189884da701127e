// How a command on a machine of a cluster finds its controller.

#include <filesystem>

#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

class ClientFilesTest : public Cluster {
 protected:
  Outcome Unaided(const Words& arguments) const {
    return Execute(Inside(Words{"env", "-u", "MUSTER_CONTROLLER", "-u", "MUSTER_CERTS",
                                "XDG_CONFIG_HOME=" + PathOf("config"), MusterPath()} +
                          arguments));
  }

  void WriteOwnFile(const std::string& text) const {
    std::filesystem::create_directories(PathOf("config/muster"));
    WriteScript(PathOf("config/muster/client.conf"), text);
  }
};

TEST_F(ClientFilesTest, TheSystemNamesTheControllerAndTheUserTheCertificate) {
  StartAll();
  std::filesystem::create_directories(PathOf("etc/muster"));
  WriteScript(PathOf("etc/muster/client.conf"), "controller = head:1, head:7000\ncerts = /none\n");
  // The test bed's own files are mounted on those of /etc.
  ASSERT_THAT(
      Execute(Inside(
          {"sh", "-c", "cp /etc/hosts etc && mount -t overlay -o lowerdir=etc:/etc etc /etc"})),
      Prints(""));
  WriteOwnFile("\xef\xbb\xbf# Mine\r\nCerts\t= '../../admin'  # Renewed in May\r\n");
  const Words run = {"run", "-n", "1"};
  EXPECT_THAT(Unaided(run + Words{"hostname"}), Prints("n1\n"));
  EXPECT_THAT(Unaided(run + Words{"--no-service", "hostname"}), Prints("head\n"));
  ASSERT_THAT(Unaided({"up"}), Prints(""));
  EXPECT_THAT(Unaided(run + Words{"hostname"}), Prints("head\n"));
  EXPECT_THAT(Unaided({"down"}), Prints(""));
}

TEST_F(ClientFilesTest, AWrongLineIsNamedAndNothingRunsHere) {
  WriteOwnFile("\ncontroler = head:7000\n");
  EXPECT_THAT(Unaided({"run", "-n", "1", "true"}), FailsWith(2, "client.conf:2: a line must read"));
}

TEST_F(ClientFilesTest, AControllerMayHaveANameThatOnlyNssKnows) {
  StartAll();
  WriteScript(PathOf("nsswitch.conf"), "passwd: files\nhosts: files tested\n");
  ASSERT_THAT(Execute(Inside({"mount", "--bind", "nsswitch.conf", "/etc/nsswitch.conf"})),
              Prints(""));
  environment_["LD_LIBRARY_PATH"] = ProgramPath("");
  EXPECT_THAT(Muster({"run", "--controller", "only-in-nss:7000", "-n", "1", "sh", "-c",
                      "echo ${GRPC_DNS_RESOLVER-unset}"}),
              Prints("unset\n"));
}

}  // namespace
}  // namespace muster::test
