#include "cli/remote/dry_run_nodes.h"

#include "common/check.h"
#include "common/program/report.h"

namespace muster::cli {

absl::Status DryRunNodes::Register(controller::NodeTable& nodes, const RemoteOptions& remote) {
  const absl::StatusOr<agent::Topology> topology = agent::DiscoverTopology(remote.detail);
  if (!topology.ok()) return topology.status();
  Remark("each host is drawn with this machine's hardware; --probe-hosts logs in to see its own");
  wire::Register node;
  *node.mutable_hardware() = topology->hardware;
  for (const v1::Host& host : remote.hosts) {
    node.mutable_node()->set_name(host.name());
    node.set_slots(host.slots() == 0 ? UsableCores(topology->hardware) : host.slots());
    MUSTER_RETURN_IF_ERROR(nodes.Register(node, *this));
  }
  return absl::OkStatus();
}

}  // namespace muster::cli
