// What a gateway must know before any rank has connected. It finds this in the job's directory, the
// job's segment at kPmiFd, and the rest in the environment of a rank. It answers on stdout with the
// variables that ranks need, each ending in a NUL, and then closes that. If it is started for a
// rank that has called already, its stdin is the listener of that StandbyPort.
#pragma once

#include "common/base/job_info.h"

namespace muster::keeper {

// Names the OpenPMIx that the ranks have loaded, if the gateway should prefer it to the system's.
inline constexpr const char* kRanksPmixVariable = "MUSTER_OPENPMIX_OF_RANKS";

// A named pipe in the job's directory, which leads to the job's stderr.
inline constexpr std::string_view kGatewayLogFile = ".muster-log";

inline constexpr std::string_view kGatewayBriefFile = "gateway-brief";

// The gateway keeps this file from a rank's finalize until its next init. OpenPMIx's client waits
// only two seconds for the answer, and may exit before an agent that is away has heard of it.
inline std::string FinalizedMark(std::string_view job_directory, Rank rank) {
  return std::string(job_directory) + "/finalized-" + std::to_string(rank);
}

inline std::string GatewayNamespace(const std::string& nspace) {
  return "gateway." + nspace.substr(0, nspace.find('@'));
}

struct GatewayBrief {
  JobInfo job;
  std::string node;
  static auto Fields(auto& m) { return std::tie(m.job, m.node); }
};

}  // namespace muster::keeper
