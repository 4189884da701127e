// Commands under the limits of a login node: a large stack, and little address space.

#include "tests/support/sandbox.h"

namespace muster::test {
namespace {

class AddressSpaceTest : public Sandbox {
 protected:
  Outcome Limited(const Words& arguments, const std::string& space = "2000000") const {
    return Execute(Inside(
        Words{"bash", "-c", "ulimit -s 1000000 -v " + space + R"(; exec "$0" "$@")", MusterPath()} +
        arguments));
  }
};

TEST_F(AddressSpaceTest, AJobRunsAndItsRanksKeepTheCallersStackLimit) {
  EXPECT_THAT(Limited({"run", "-n", "1", "sh", "-c", "ulimit -s"}), Prints("1000000\n"));
}

TEST_F(AddressSpaceTest, NoThreadOfMusterNeedsAStackOfThatSize) {
  const Outcome outcome = Limited(
      {"run", "-n", "2", ProgramPath("pmix_probe"), "wire-up", "collect", "256", "3"}, "900000");
  EXPECT_THAT(outcome, Prints("passed\npassed\n"));
}

TEST_F(AddressSpaceTest, AServiceAndItsClientsWork) {
  ASSERT_THAT(Limited({"up"}), Prints(""));
  const std::string api =
      Execute(Inside({"sh", "-c", "printf unix:%s home/*/controller.sock"})).out;
  EXPECT_THAT(Limited({"run", "-n", "1", "echo", "plain"}), Prints("plain\n"));
  EXPECT_THAT(Limited({"run", "--controller", api, "-n", "1", "echo", "gRPC"}), Prints("gRPC\n"));
  EXPECT_THAT(Limited({"down"}), Prints(""));
}

TEST_F(AddressSpaceTest, AClientOfGrpcGetsAsFarAsItsController) {
  EXPECT_THAT(Limited({"ps", "--controller", "unix:absent"}), FailsWith(125, "cannot reach"));
}

}  // namespace
}  // namespace muster::test
