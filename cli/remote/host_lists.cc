#include "cli/remote/host_lists.h"

#include <map>

#include "common/base/posix.h"
#include "common/program/settings.h"
#include "common/spec/hosts.h"
#include "common/spec/words.h"
#include "controller/placement/admission.h"

namespace muster::cli {

// Slurm's name for a node need not be that of its host.
bool IsOwnHost(const v1::Host& host) {
  return spec::MayBeSameHost(host.name(), DefaultNodeName()) ||
         host.name() == GetEnv("SLURMD_NODENAME");
}

std::vector<v1::Host> HostsNamedIn(const v1::JobSpec& spec) {
  const v1::Placement& placement = spec.placement();
  std::vector<v1::Host> hosts(placement.hosts().begin(), placement.hosts().end());
  if (hosts.empty()) {
    for (const v1::Placement::Seat& seat : placement.seats())
      hosts.emplace_back().set_name(seat.host());
  }
  for (const v1::App& app : spec.apps()) {
    if (hosts.empty() && !app.added_hosts().empty())
      hosts.emplace_back().set_name(DefaultNodeName());
    hosts.insert(hosts.end(), app.added_hosts().begin(), app.added_hosts().end());
  }
  const spec::HostIndex excluded(placement.excluded_hosts());
  std::erase_if(hosts, [&](const v1::Host& host) { return excluded.Has(host.name()); });
  return hosts;
}

std::vector<v1::Host> MergeHosts(const std::vector<v1::Host>& list) {
  std::vector<v1::Host> merged;
  std::map<std::string, size_t> positions;
  for (const v1::Host& host : list) {
    if (!spec::IsHostName(host.name())) continue;
    const auto [at, is_new] =
        positions.try_emplace(IsOwnHost(host) ? "" : spec::Lower(host.name()), merged.size());
    v1::Host& sum = is_new ? merged.emplace_back(host) : merged[at->second];
    const uint64_t slots = is_new ? host.slots()
                           : sum.slots() == 0 || host.slots() == 0
                               ? 0
                               : uint64_t{sum.slots()} + host.slots();
    sum.set_slots(std::min<uint64_t>(slots, controller::kMaxRanksPerNode));
  }
  return merged;
}

}  // namespace muster::cli
