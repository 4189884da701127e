// A job that has not finished, and how far it has got on each of its nodes.
#pragma once

#include <array>
#include <csignal>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "common/base/ids.h"
#include "common/job_model.h"
#include "common/observers.h"
#include "controller/jobs/open_mpi_ids.h"
#include "controller/placement/admission.h"
#include "muster/internal/v1/control.pb.h"
#include "muster/internal/v1/records.pb.h"

namespace muster::controller {

using Phase = wire::JobReport::Phase;

// Where a job is to run.
struct Laid {
  wire::Layout layout;
  std::vector<wire::Seating> seatings;  // By NodeId.
};

using Endings = google::protobuf::RepeatedPtrField<v1::RankEnding>;

// How far a node has got with a job's numbered signals.
struct SignalProgress {
  uint64_t sent = 0;
  uint64_t done = 0;     // These need never be sent again.
  bool counted = false;  // The node says what it has delivered, and has said so in this session.
};

// A job's part on one node.
struct Share {
  NodeId node{};
  uint32_t ranks = 0;
  uint32_t slots_returned = 0;
  int casualties = 0;  // Those that have been made known.
  Phase phase = wire::JobReport::PHASE_UNSPECIFIED;
  std::vector<int32_t> pids;
  Endings endings;
  SignalProgress signals;
  // What has kept all its ranks from starting, if the job might do better elsewhere.
  wire::JobReport::Obstacle obstacle = wire::JobReport::OBSTACLE_UNSPECIFIED;
  v1::JobResult failure;     // With an `obstacle`.
  wire::History history;     // Once it is delivered.
  bool abandoned = false;    // The node was lost. What it says of the job no longer counts.
  bool loss_stored = false;  // And only now may that be acted on.
};

class LiveJob {
 public:
  // Whether the parts of a stored record agree with each other.
  static bool IsSound(const wire::LiveJobRecord& record);

  explicit LiveJob(wire::LiveJobRecord stored);

  JobId id() const { return JobId{record.job().id()}; }
  const v1::Job& job() const { return record.job(); }
  const v1::JobSpec& spec() const { return record.spec(); }

  bool ending() const { return job().has_result(); }
  // One that is not recoverable does if its ranks on the lost nodes had all ended before.
  bool survives_losses() const { return spec().recoverable() || !ending(); }
  int end_signal() const { return record.end_signal() == 0 ? SIGTERM : record.end_signal(); }
  bool spawned() const { return job().parent_id() != 0; }
  // Its caller is a rank, which may hold the very slots that it waits for.
  bool impatient() const { return spawned() || spec().nested(); }
  JobId root() const { return spawned() ? JobId{job().root_id()} : id(); }
  RankRange AppOf(Rank rank) const;

  void Place(Laid laid, absl::Time now);
  // Undoes that, for a job of which no rank has started.
  void Unplace();
  const std::map<std::string, Share>& shares() const { return shares_; }
  SignalProgress& SignalsOn(const std::string& node) { return shares_.at(node).signals; }
  const std::string& NodeOf(Rank rank) const;
  const RankMap& map() const { return map_; }
  const wire::Seating& SeatingOn(const std::string& node) const;

  // A share only moves forward.
  void Advance(const std::string& node, Phase phase);
  void NoteDetails(const std::string& node, const wire::JobReport& report) {
    shares_.at(node).pids.assign(report.pids().begin(), report.pids().end());
    shares_.at(node).history = report.history();
    shares_.at(node).endings = report.endings();
  }
  // Returns whether the report tells of an obstacle that was not known.
  bool NoteObstacle(const std::string& node, const wire::JobReport& report);
  // By rank. 0 for one that has not started, or has exited.
  std::vector<int32_t> Pids() const;
  void Abandon(const std::string& node) { shares_.at(node).abandoned = true; }
  void NoteLossStored(const std::string& node) { shares_.at(node).loss_stored = true; }
  // Gives back the slots of that many ranks in all. Returns those beyond what was given before.
  uint32_t ReturnSlots(const std::string& node, uint32_t ranks);
  // Returns how many of the node's `casualties` were known before.
  int NoteCasualties(const std::string& node, int casualties);
  bool AllReached(Phase phase) const { return reached_[phase] == shares_.size(); }

  wire::JobOutline Outline() const;
  wire::SessionResponse LaunchOrder() const;
  wire::SessionResponse LetGoOrder() const;
  wire::SessionResponse LostNodesOrder() const;
  wire::SessionResponse EndOrder() const;

  wire::LiveJobRecord record;
  const OpenMpiIds open_mpi_ids{job().nspace(), id()};
  bool restored = false;   // An earlier controller has accepted it.
  bool accepted = false;   // It has been stored.
  bool launched = false;   // Its placement has been stored, so agents may be told.
  bool finishing = false;  // Its end is being stored.
  bool lingering = false;  // Its own ranks are over, and it waits for jobs that they spawned.
  absl::Status refusal;    // Why a queued job will never start.
  Subscription deadline;   // Of waiting for nodes, and then of running.

  // The first launch failure with an obstacle. It ends the job unless no rank starts anywhere.
  std::optional<v1::JobResult> setback;
  bool setback_announced = false;
  bool has_started = false;  // On some node.
  uint32_t requeues = 0;

  uint64_t signals_stored = record.last_signal();
  std::set<std::string> remarks{record.remarks().begin(), record.remarks().end()};  // All so far.

  RankSet deaths_told;  // To the jobs that are connected to it.
  RankSet dead;         // Of a recoverable job: those that have failed.
  RankSet exited;       // Told with a short delay, and not at all by a job that is over by then.
  uint32_t casualty_count = 0;
  std::vector<v1::JobResult> first_casualties;
  std::string warning;
  google::protobuf::RepeatedPtrField<v1::Finding> at_timeout;
  bool shares_failure = true;
  bool failure_passed_on = false;
  bool ordered_to_end = false;  // With its whole line, so no failure need be passed on to it.

  // What waits for another try at storing the record.
  std::vector<std::function<void(LiveJob&)>> unsaved;
  Subscription next_try;
  Subscription save_running;

  // The latest events, for a node that was away.
  std::deque<wire::SessionResponse> told;
  size_t told_bytes = 0;

  // Nodes without a share that have been given the outline.
  std::set<std::string> onlookers;

  // Told of each change, and last of the finished job.
  Observers<const v1::Job&> watchers;

 private:
  void AddShares();

  RankMap map_;
  // Packed once, since each node of the job may ask for the outline.
  wire::NameRuns node_names_;
  wire::NameRuns node_addresses_;
  std::map<std::string, Share> shares_;
  std::array<size_t, wire::JobReport::Phase_ARRAYSIZE> reached_{};  // Shares at or past a phase.
};

}  // namespace muster::controller
