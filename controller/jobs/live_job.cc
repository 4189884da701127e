#include "controller/jobs/live_job.h"

#include <algorithm>
#include <utility>

#include "controller/jobs/validation.h"

namespace muster::controller {

LiveJob::LiveJob(wire::LiveJobRecord stored) : record(std::move(stored)) {
  AddShares();
  for (auto& [node, share] : shares_) share.signals.sent = record.last_signal();
}

bool LiveJob::IsSound(const wire::LiveJobRecord& record) {
  const wire::Layout& layout = record.layout();
  const uint64_t nodes = layout.nodes_size();
  uint64_t placed = 0;
  for (const wire::Layout::Block& block : layout.blocks()) {
    if (block.ranks_each() == 0 || uint64_t{block.first_node()} + block.nodes() > nodes)
      return false;
    placed += uint64_t{block.nodes()} * block.ranks_each();
  }
  const auto is_seating = [&](uint32_t index) {
    return index < static_cast<uint32_t>(record.seatings_size());
  };
  const auto is_node = [&](const wire::Loss& loss) {
    return std::ranges::count(layout.nodes(), loss.node(), &wire::Peer::name) > 0;
  };
  return record.job().id() != 0 && !record.spec().apps().empty() &&
         record.job().size() == SizeOf(record.spec()) &&
         placed == (nodes == 0 ? 0 : record.job().size()) &&
         record.seating_of_node_size() == layout.nodes_size() &&
         record.keepers_size() == layout.nodes_size() &&
         record.job().placement_size() == layout.nodes_size() &&
         std::ranges::all_of(record.seating_of_node(), is_seating) &&
         std::ranges::all_of(record.losses(), is_node);
}

void LiveJob::AddShares() {
  map_ = MapOf(record.layout());
  for (const RankMap::Block& block : map_.blocks()) {
    for (uint32_t node = block.first_node; node < block.first_node + block.nodes; ++node) {
      Share& share = shares_[record.layout().nodes(static_cast<int>(node)).name()];
      share.node = NodeId{node};
      share.ranks += block.ranks_each;
    }
  }
  NameList names;
  NameList addresses;
  for (const wire::Peer& node : record.layout().nodes()) {
    names.Append(node.name());
    addresses.Append(node.address());
  }
  node_names_ = ToProto(names);
  node_addresses_ = ToProto(addresses);
}

const wire::Seating& LiveJob::SeatingOn(const std::string& node) const {
  return record.seatings(
      static_cast<int>(record.seating_of_node(static_cast<int>(Number(shares_.at(node).node)))));
}

void LiveJob::Place(Laid laid, absl::Time now) {
  *record.mutable_layout() = std::move(laid.layout);
  std::map<std::string, int> kinds;
  for (wire::Seating& seating : laid.seatings) {
    const auto [kind, is_new] =
        kinds.try_emplace(seating.SerializeAsString(), record.seatings_size());
    if (is_new) *record.add_seatings() = std::move(seating);
    record.add_seating_of_node(kind->second);
  }
  AddShares();
  v1::Job& job = *record.mutable_job();
  job.set_state(v1::JOB_STATE_STARTING);
  *job.mutable_start_time() = ToProto(now);
  uint32_t index = 0;
  for (const wire::Peer& node : record.layout().nodes()) {
    v1::NodeRanks& ranks = *job.add_placement();
    ranks.set_node(node.name());
    ranks.set_ranks(map_.RanksOn(NodeId{index++}).ToString());
  }
}

void LiveJob::Unplace() {
  record.clear_layout();
  record.clear_seatings();
  record.clear_seating_of_node();
  record.clear_keepers();
  record.mutable_job()->set_state(v1::JOB_STATE_QUEUED);
  record.mutable_job()->clear_start_time();
  record.mutable_job()->clear_placement();
  shares_.clear();
  reached_ = {};
  AddShares();
  launched = false;
  setback.reset();
  setback_announced = false;
  exited = {};
  onlookers.clear();
}

bool LiveJob::NoteObstacle(const std::string& node, const wire::JobReport& report) {
  Share& share = shares_.at(node);
  if (share.obstacle != wire::JobReport::OBSTACLE_UNSPECIFIED) return false;
  if (!report.has_failure() || report.obstacle() == wire::JobReport::OBSTACLE_UNSPECIFIED) {
    has_started |= report.has_failure() || report.phase() >= wire::JobReport::PHASE_RUNNING;
    return false;
  }
  share.obstacle = report.obstacle();
  share.failure = report.failure();
  if (!setback) setback = report.failure();
  return true;
}

const std::string& LiveJob::NodeOf(Rank rank) const {
  return record.layout().nodes(static_cast<int>(Number(map_.NodeOf(rank)))).name();
}

void LiveJob::Advance(const std::string& node, Phase phase) {
  Share& share = shares_.at(node);
  while (share.phase < phase) {
    share.phase = static_cast<Phase>(share.phase + 1);
    ++reached_[share.phase];
  }
}

uint32_t LiveJob::ReturnSlots(const std::string& node, uint32_t ranks) {
  Share& share = shares_.at(node);
  const uint32_t held = SeatingOn(node).slots();
  const uint32_t total =
      std::clamp<uint64_t>(uint64_t{ranks} * held / share.ranks, share.slots_returned, held);
  return total - std::exchange(share.slots_returned, total);
}

int LiveJob::NoteCasualties(const std::string& node, int casualties) {
  int& known = shares_.at(node).casualties;
  return std::exchange(known, std::max(known, casualties));
}

std::vector<int32_t> LiveJob::Pids() const {
  std::vector<int32_t> pids(map_.size());
  std::vector<size_t> taken(record.layout().nodes_size());
  for (Rank rank = 0; rank < pids.size(); ++rank) {
    const Share& share = shares_.at(NodeOf(rank));
    const size_t index = taken[Number(map_.NodeOf(rank))]++;
    if (index < share.pids.size() && !exited.Contains(rank)) pids[rank] = share.pids[index];
  }
  return pids;
}

RankRange LiveJob::AppOf(Rank rank) const {
  RankRange range;
  for (const v1::App& app : spec().apps()) {
    range = {range.end, range.end + app.count()};
    if (rank < range.end) break;
  }
  return range;
}

wire::JobOutline LiveJob::Outline() const {
  wire::JobOutline outline;
  outline.set_id(job().id());
  outline.set_nspace(job().nspace());
  outline.set_user(job().user());
  *outline.mutable_layout()->mutable_blocks() = record.layout().blocks();
  outline.mutable_layout()->set_universe_size(record.layout().universe_size());
  *outline.mutable_node_names() = node_names_;
  *outline.mutable_node_addresses() = node_addresses_;
  *outline.mutable_apps() = spec().apps();
  for (v1::App& app : *outline.mutable_apps()) app.clear_hosts();
  outline.set_recoverable(spec().recoverable());
  if (spawned()) *outline.mutable_origin() = record.origin();
  *outline.mutable_lost_nodes() = LostNodesOrder().nodes_lost().nodes();
  return outline;
}

wire::SessionResponse LiveJob::LaunchOrder() const {
  wire::SessionResponse order;
  wire::LaunchJob& launch = *order.mutable_launch();
  *launch.mutable_outline() = Outline();
  *launch.mutable_spec() = spec();
  launch.mutable_spec()->clear_apps();
  launch.mutable_spec()->clear_placement();
  if (const uint32_t cpus = spec().placement().cpus_per_rank(); cpus > 0)
    launch.mutable_spec()->mutable_placement()->set_cpus_per_rank(cpus);
  launch.set_secret(record.secret());
  launch.set_by_owner(record.by_owner());
  return order;
}

wire::SessionResponse LiveJob::LetGoOrder() const {
  wire::SessionResponse order;
  order.mutable_let_go()->set_nspace(job().nspace());
  return order;
}

wire::SessionResponse LiveJob::LostNodesOrder() const {
  wire::SessionResponse order;
  order.mutable_nodes_lost()->set_nspace(job().nspace());
  for (const wire::Loss& loss : record.losses()) {
    const Share& share = shares_.at(loss.node());
    if (survives_losses() && share.loss_stored)
      order.mutable_nodes_lost()->add_nodes(Number(share.node));
  }
  return order;
}

wire::SessionResponse LiveJob::EndOrder() const {
  wire::SessionResponse order;
  order.mutable_signal()->set_nspace(job().nspace());
  order.mutable_signal()->set_signal(end_signal());
  order.mutable_signal()->set_end_job(true);
  *order.mutable_signal()->mutable_result() = job().result();
  return order;
}

}  // namespace muster::controller
