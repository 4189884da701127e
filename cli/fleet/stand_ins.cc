#include "cli/fleet/stand_ins.h"

#include "cli/report.h"
#include "common/check.h"

namespace muster::cli {

absl::Status StandIns::Register(controller::NodeTable& nodes, const FleetOptions& fleet) {
  const absl::StatusOr<agent::Topology> topology = agent::DiscoverTopology(fleet.detail);
  if (!topology.ok()) return topology.status();
  Remark("each host is drawn with this machine's hardware; --probe-hosts logs in to see its own");
  wire::Register node;
  *node.mutable_hardware() = topology->hardware;
  for (const v1::Host& host : fleet.hosts) {
    node.mutable_node()->set_name(host.name());
    node.set_slots(host.slots() == 0 ? UsableCores(topology->hardware) : host.slots());
    MUSTER_RETURN_IF_ERROR(nodes.Register(node, *this));
  }
  return absl::OkStatus();
}

}  // namespace muster::cli
