// One job as the exchange sees it: where its ranks are, and their data on this node. The job may
// have no ranks here, if a rank of another job has asked about it.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/exchange/segment_writer.h"
#include "common/base/job_info.h"
#include "common/job_model.h"
#include "muster/internal/v1/control.pb.h"
#include "muster/internal/v1/relay.pb.h"

namespace muster::agent {

// The two ways in. A rank may use both.
enum class Protocol : uint8_t { kPmix = 1, kPmi = 2 };

// What a local rank has done. It lies in the segment, where it outlives the agent.
struct RankState {
  uint8_t open_protocols = 0;  // A bit for each Protocol between its init and its finalize.
  bool joined = false;         // It has called init at some time.
  bool exited = false;
  uint32_t restarts = 0;

  // It will commit nothing more, unless it calls init again.
  bool finished() const { return exited || (joined && open_protocols == 0); }
};

JobInfo InfoOf(const wire::JobOutline& outline);

class JobData {
 public:
  // `kept_segment` is empty for a new job.
  static absl::StatusOr<std::shared_ptr<JobData>> Create(const wire::JobOutline& outline,
                                                         std::string_view own_node,
                                                         Fd kept_segment = {});

  JobData(const wire::JobOutline& outline, std::string_view own_node, SegmentWriter segment);

  const JobInfo& info() const { return info_; }
  const std::string& nspace() const { return info_.nspace; }
  const std::string& user() const { return user_; }
  bool recoverable() const { return recoverable_; }
  void set_oversubscribed(bool oversubscribed) { info_.oversubscribed = oversubscribed; }

  // The ranks on this node.
  const RankSet& here() const { return here_; }
  std::optional<NodeId> FindNode(std::string_view name) const;
  wire::Peer PeerOf(NodeId node) const;

  // The job goes on without such a node, which is then not listened to. Returns whether any is new.
  bool NoteLost(const google::protobuf::RepeatedField<uint32_t>& nodes);
  bool IsLost(NodeId node) const { return lost_.contains(node); }
  const std::set<NodeId>& lost() const { return lost_; }

  SegmentWriter& segment() { return segment_; }

  RankState StateOf(Rank rank) const;
  void SetState(Rank rank, RankState state);

  // Of what is here of a rank's data for other nodes. It grows with each commit, and 0 is nothing.
  uint64_t VersionOf(Rank rank) const {
    const segment::RankEntry& entry = segment_.EntryOf(rank);
    return here_.Contains(rank) ? entry.newest_record : entry.version;
  }
  void Export(Rank rank, uint64_t since_version, wire::RankData& data) const;

  // Ignores data that is no newer than what is here, or whose rank is here.
  absl::Status Import(const wire::RankData& data);

 private:
  JobInfo info_;
  std::string user_;
  bool recoverable_;
  NameList addresses_;
  RankSet here_;
  std::set<NodeId> lost_;
  SegmentWriter segment_;
};

}  // namespace muster::agent
