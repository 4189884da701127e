// What the user or the site has set reaches ranks as it is, and what Muster adds is in nobody's
// way.

#include <filesystem>

#include "tests/support/sandbox.h"

namespace muster::test {
namespace {

class SettingsTest : public Sandbox {};

TEST_F(SettingsTest, AVariableOfTheUsersIsNeverReplaced) {
  for (const std::string name :
       {"MPIR_CVAR_PMI_VERSION", "OMPI_MCA_btl_vader_backing_directory",
        "OMPI_MCA_mpi_oversubscribe", "PMIX_MCA_gds", "PMIX_INSTALL_PREFIX"}) {
    environment_[name] = "mine";
    EXPECT_THAT(Execute(Script(64, "[ $MUSTER_RANK != 0 ] || echo $" + name)), Prints("mine\n"))
        << name;
  }
}

TEST_F(SettingsTest, NorIsADirectoryForSharedMemoryUnderItsOtherNameOrInAFile) {
  const std::string script = "echo ${OMPI_MCA_btl_vader_backing_directory:+set}";
  environment_["HOME"] = directory_.path();
  EXPECT_THAT(Execute(Script(1, script)), Prints("set\n"));
  EXPECT_THAT(Execute(Script(1, script, {"--mca", "btl_sm_backing_directory", "/tmp"})),
              Prints("\n"));
  std::filesystem::create_directory(PathOf(".openmpi"));
  WriteScript(PathOf(".openmpi/mca-params.conf"), "btl_sm_backing_directory = /tmp\n");
  EXPECT_THAT(Execute(Script(1, script)), Prints("\n"));
}

TEST_F(SettingsTest, IntelMpiIsNotSentToSlurm) {
  environment_["I_MPI_PMI_LIBRARY"] = "/usr/lib/libpmi2.so";
  EXPECT_THAT(Execute(Script(1, "echo ${I_MPI_PMI_LIBRARY-unset}")), Prints("unset\n"));
}

TEST_F(SettingsTest, AWrapperMaySetTheOptionsOfAddressSanitizer) {
  EXPECT_THAT(
      Muster({"run", "-n", "1", "env", "ASAN_OPTIONS=detect_leaks=0", ProgramPath("sanitized")}),
      Prints("clean\n"));
}

}  // namespace
}  // namespace muster::test
