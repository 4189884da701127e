#include "common/job_model.h"

#include <algorithm>
#include <cstring>

#include "common/base/mpi_libraries.h"
#include "common/text.h"

namespace muster {

uint64_t SizeOf(const google::protobuf::RepeatedPtrField<v1::App>& apps) {
  uint64_t size = 0;
  for (const v1::App& app : apps) size += app.count();
  return size;
}

v1::JobResult MakeResult(v1::JobResult::Cause cause, int exit_status, std::string_view message) {
  v1::JobResult result;
  result.set_cause(cause);
  result.set_exit_status(exit_status);
  result.set_message(ToText(message));
  return result;
}

absl::Duration GraceOf(const v1::JobSpec& spec) {
  // Long enough for a handler to flush its files, and short enough to wait for at a terminal.
  constexpr absl::Duration kDefaultGrace = absl::Seconds(3);
  return spec.has_grace() ? FromProto(spec.grace()) : kDefaultGrace;
}

std::string DescribeSignal(int signal) {
  const char* name = sigabbrev_np(signal);
  return Cat("signal ", signal, name == nullptr ? "" : Cat(" (SIG", name, ")"));
}

Bounds ToBounds(const RankSet& ranks) {
  Bounds bounds;
  for (const RankRange& range : ranks.ranges()) {
    bounds.Add(range.begin);
    bounds.Add(range.end);
  }
  return bounds;
}

RankSet FromBounds(const Bounds& bounds) {
  RankSet ranks;
  for (int at = 0; at + 1 < bounds.size(); at += 2)
    ranks.Add(RankRange{bounds[at], bounds[at + 1]});
  return ranks;
}

RankMap MapOf(const wire::Layout& layout) {
  RankMap map;
  for (const wire::Layout::Block& block : layout.blocks()) {
    map.Append(NodeId{block.first_node()}, block.ranks_each(), block.nodes());
  }
  return map;
}

void StoreMap(const RankMap& map, wire::Layout& layout) {
  for (const RankMap::Block& block : map.blocks()) {
    wire::Layout::Block& stored = *layout.add_blocks();
    stored.set_first_node(block.first_node);
    stored.set_nodes(block.nodes);
    stored.set_ranks_each(block.ranks_each);
  }
}

NameList FromProto(const wire::NameRuns& runs) {
  std::vector<NameList::Run> held;
  for (const wire::NameRuns::Run& run : runs.runs())
    held.push_back({run.prefix(), run.suffix(), run.first(), run.digits(), run.end()});
  return NameList(std::move(held));
}

wire::NameRuns ToProto(const NameList& names) {
  wire::NameRuns runs;
  for (const NameList::Run& run : names.runs()) {
    wire::NameRuns::Run& added = *runs.add_runs();
    added.set_prefix(run.prefix);
    added.set_suffix(run.suffix);
    added.set_first(run.first);
    added.set_digits(run.digits);
    added.set_end(run.end);
  }
  return runs;
}

absl::Duration FromProto(const google::protobuf::Duration& duration) {
  return absl::Seconds(duration.seconds()) + absl::Nanoseconds(duration.nanos());
}

absl::Time FromProto(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

google::protobuf::Duration ToProto(absl::Duration duration) {
  const timespec parts = absl::ToTimespec(duration);
  google::protobuf::Duration proto;
  proto.set_seconds(parts.tv_sec);
  proto.set_nanos(static_cast<int32_t>(parts.tv_nsec));
  return proto;
}

google::protobuf::Timestamp ToProto(absl::Time time) {
  const timespec parts = absl::ToTimespec(time);
  google::protobuf::Timestamp proto;
  proto.set_seconds(parts.tv_sec);
  proto.set_nanos(static_cast<int32_t>(parts.tv_nsec));
  return proto;
}

bool IsChildOfOpenMpi(const v1::App& app) {
  return std::ranges::count(app.environment_directives(), mpi::kOpenMpi.parent_port,
                            &v1::EnvironmentDirective::name) > 0;
}

}  // namespace muster
