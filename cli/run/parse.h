// What the options of `muster run` work on, and the work of those that are more than a directive.
#pragma once

#include "cli/run/arguments.h"
#include "common/spec/builder.h"

namespace muster::cli {

struct Parse {
  bool only_asks() const { return result.action >= RunArguments::Action::kHelp; }
  const std::string& value() const { return values[0]; }
  v1::JobSpec& spec() { return builder.spec(); }
  v1::Placement& placement() { return *spec().mutable_placement(); }

  spec::Builder builder;
  RunArguments result;
  std::vector<std::string> values;  // Of the option at hand; always two.
  std::optional<std::string> app_file;
  bool in_app_file = false;
  // Of each option that has one value for the whole job: its value, and the program it came with.
  std::map<std::string_view, std::pair<std::string, int>> given;

  // Settled when all options are known.
  std::string default_host_file;
  spec::HostList hydra_hosts;
  uint32_t ranks_per_host = 0;
  bool app_limits_variables = false;
  std::vector<uint32_t> rank_map;
};

absl::Status ReadSeconds(const std::string& text, google::protobuf::Duration& duration);
// For the job, or for the program that is being read.
void AddVariable(Parse& p, const std::string& name, const std::string& value, bool for_job = true);

// open_mpi.cc
absl::Status Export(Parse& p);
absl::Status SetFaultTolerance(Parse& p);
absl::Status SetParameter(Parse& p);
absl::Status ReadParameterFile(Parse& p);
absl::Status SetRuntimeParameter(Parse& p);
absl::Status CheckForwardedSignals(Parse& p);
absl::Status Display(Parse& p);
absl::Status SetRuntimeOptions(Parse& p);
absl::Status ReadOpenMpiVariables(Parse& p);

// hydra.cc
absl::Status AddHydraHosts(Parse& p);
absl::Status AddHydraHostFile(Parse& p);
absl::Status InheritOnly(Parse& p);
absl::Status InheritOnlyInApp(Parse& p);
absl::Status SetLauncher(Parse& p);
absl::Status CheckResourceManager(Parse& p);
absl::Status SetRankMap(Parse& p);
absl::Status SetUniverse(Parse& p);
absl::Status FinishHydraOptions(Parse& p);

}  // namespace muster::cli
