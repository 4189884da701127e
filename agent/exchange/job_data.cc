#include "agent/exchange/job_data.h"

#include <cstring>

#include "common/base/codec.h"
#include "common/check.h"
#include "common/text.h"

namespace muster::agent {
namespace {

constexpr std::string_view kLostNodesNote = "muster.lost-nodes";

static_assert(sizeof(RankState) <= sizeof(segment::RankEntry::state));

}  // namespace

JobInfo InfoOf(const wire::JobOutline& outline) {
  JobInfo info{.id = JobId{outline.id()},
               .nspace = outline.nspace(),
               .universe_size = outline.layout().universe_size(),
               .nodes = FromProto(outline.node_names()),
               .map = MapOf(outline.layout()),
               .parent_nspace = outline.origin().nspace(),
               .parent_rank = outline.origin().rank()};

  Rank next = 0;
  for (const v1::App& app : outline.apps()) {
    AppInfo& added =
        info.apps.emplace_back(AppInfo{.first_rank = next,
                                       .size = app.count(),
                                       .working_directory = FromText(app.working_directory()),
                                       .process_set = FromText(app.process_set())});
    for (const std::string& argument : app.argv()) added.argv.push_back(FromText(argument));
    next += app.count();
  }
  return info;
}

absl::StatusOr<std::shared_ptr<JobData>> JobData::Create(const wire::JobOutline& outline,
                                                         std::string_view own_node,
                                                         Fd kept_segment) {
  const bool is_new = !kept_segment;
  absl::StatusOr<SegmentWriter> segment =
      kept_segment ? SegmentWriter::Adopt(std::move(kept_segment))
                   : SegmentWriter::Create(MapOf(outline.layout()).size());
  if (!segment.ok()) return segment.status();
  for (const wire::JobDatum& datum : outline.origin().data()) {
    const Scope scope = datum.shared() ? Scope::kShared : Scope::kLocal;
    if (is_new)
      MUSTER_RETURN_IF_ERROR(segment->Append(scope, kWholeJob, datum.key(), datum.value()));
  }
  return std::make_shared<JobData>(outline, own_node, *std::move(segment));
}

JobData::JobData(const wire::JobOutline& outline, std::string_view own_node, SegmentWriter segment)
    : info_(InfoOf(outline)),
      user_(outline.user()),
      recoverable_(outline.recoverable()),
      addresses_(FromProto(outline.node_addresses())),
      here_(info_.RanksOn(own_node)),
      segment_(std::move(segment)) {
  if (const segment::Record* note = segment_.Find({Scope::kAgent, kWholeJob, kLostNodesNote})) {
    const auto nodes = Decode<std::vector<NodeId>>(note->value()).value_or(std::vector<NodeId>());
    lost_.insert(nodes.begin(), nodes.end());
  }
  NoteLost(outline.lost_nodes());
}

bool JobData::NoteLost(const google::protobuf::RepeatedField<uint32_t>& nodes) {
  const size_t before = lost_.size();
  for (const uint32_t node : nodes) lost_.insert(NodeId{node});
  if (lost_.size() == before) return false;
  // If there is no room, the controller says it again to the next agent.
  segment_
      .Append(Scope::kAgent, kWholeJob, kLostNodesNote,
              Encode(std::vector(lost_.begin(), lost_.end())))
      .IgnoreError();
  return true;
}

std::optional<NodeId> JobData::FindNode(std::string_view name) const {
  const std::optional<uint32_t> node = info_.nodes.Find(name);
  return node ? std::optional(NodeId{*node}) : std::nullopt;
}

wire::Peer JobData::PeerOf(NodeId node) const {
  wire::Peer peer;
  peer.set_name(info_.nodes[Number(node)]);
  peer.set_address(addresses_[Number(node)]);
  return peer;
}

RankState JobData::StateOf(Rank rank) const {
  RankState state;
  std::memcpy(static_cast<void*>(&state), &segment_.EntryOf(rank).state, sizeof state);
  return state;
}

void JobData::SetState(Rank rank, RankState state) {
  std::memcpy(&segment_.EntryOf(rank).state, &state, sizeof state);
}

void JobData::Export(Rank rank, uint64_t since_version, wire::RankData& data) const {
  data.set_rank(rank);
  data.set_version(VersionOf(rank));
  for (const segment::Record* record : segment_.ExportedSince(rank, since_version)) {
    wire::RankData::Entry& entry = *data.add_entries();
    entry.set_key(std::string(record->key()));
    entry.set_value(std::string(record->value()));
    entry.set_shared(record->scope == Scope::kShared);
  }
}

absl::Status JobData::Import(const wire::RankData& data) {
  const Rank rank = data.rank();
  if (rank >= info_.size() || here_.Contains(rank)) return absl::OkStatus();
  if (data.version() <= segment_.EntryOf(rank).version) return absl::OkStatus();
  for (const wire::RankData::Entry& entry : data.entries()) {
    const Scope scope = entry.shared() ? Scope::kShared : Scope::kGlobal;
    MUSTER_RETURN_IF_ERROR(segment_.Append(scope, rank, entry.key(), entry.value()));
  }
  segment_.EntryOf(rank).version = data.version();
  return absl::OkStatus();
}

}  // namespace muster::agent
