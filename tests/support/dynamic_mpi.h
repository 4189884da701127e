// MPI's dynamic processes, which must work the same on one host and on several.
#pragma once

#include "tests/support/sandbox.h"

namespace muster::test {

// `Place` is the fixture that says where jobs run. The parameter is the MPI library.
template <class Place>
class DynamicMpi : public Place, public ::testing::WithParamInterface<std::string> {
 protected:
  // Transports by which two jobs can reach each other, and that are quick to start.
  void UseInterface(const std::string& interface) {
    const char* shared_memory = GetParam().starts_with("openmpi4") ? "vader" : "sm";
    this->environment_.insert({{"OMPI_MCA_pml", "ob1"},
                               {"OMPI_MCA_btl", std::string("self,tcp,") + shared_memory},
                               {"OMPI_MCA_btl_tcp_if_include", interface},
                               {"OMPI_MCA_mpi_yield_when_idle", "1"},
                               {"UCX_MEM_EVENTS", "n"},
                               {"MPIR_CVAR_CH4_NETMOD", "ofi"},
                               {"FI_PROVIDER", "tcp"},
                               {"FI_TCP_IFACE", interface}});
  }

  static std::string Program() { return ProgramPath("mpi_dynamic-" + GetParam()); }

  Command Scenario(int ranks, const Words& scenario, const Words& options = {}) const {
    return this->MusterCommand(Words{"run", "-n", std::to_string(ranks)} + options +
                               Words{Program()} + scenario);
  }

  void ExpectLines(int ranks, const std::string& scenario, const Words& lines,
                   const Words& options = {}) const {
    const Outcome outcome = Execute(Scenario(ranks, {scenario}, options));
    EXPECT_THAT(outcome, ExitsWith(0)) << scenario;
    EXPECT_EQ(SortedLines(outcome.out), lines) << outcome;
  }

  void ExpectSpawningWorks() const {
    ExpectLines(2, "merge", {"merged 4"});
    ExpectLines(1, "grandchildren", {"merged 3", "top merged 2"});
    ExpectLines(2, "concurrent", {"merged 2", "merged 2"});
    ExpectLines(2, "multiple", {"app 0 of 2 in /:[a b][][c\\d]", "app 1 of 2 in /usr:"});
  }

  void ExpectTwoLaunchesMeet() const {
    Process server(Scenario(2, {"server"}));
    ASSERT_THAT(this->Muster({"lookup", "--wait", "ocean"}), ExitsWith(0));
    EXPECT_THAT(Execute(Scenario(2, {"client"})), ExitsWith(0));
    EXPECT_THAT(server.Wait(), Prints("met 4\n"));
    EXPECT_THAT(this->Muster({"lookup", "ocean"}), FailsWith(125, "is not published"));
  }

  // With as many ranks as slots, so the replacement needs the dead one's.
  void ExpectRecovery(int slots) const {
    const std::string line =
        "shrank to " + std::to_string(slots - 1) + ", and grew to " + std::to_string(slots);
    ExpectLines(slots, "recover", {line}, {"--with-ft", "ulfm"});
  }
};

inline auto SpawningStacks() {
  return ::testing::Values("openmpi4", "openmpi416", "openmpi5", "mpich5");
}

}  // namespace muster::test
