// Reads the stdout and stderr of a job's ranks, and keeps every byte until it is acknowledged.
// While too much is unacknowledged it reads nothing, which makes the ranks wait for their reader.
//
// It passes on whole lines. The start of a line waits a moment for its end, and then goes as it is.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/keeper/agent_link.h"
#include "agent/keeper/output_files.h"
#include "agent/keeper/poller.h"
#include "agent/keeper/protocol.h"
#include "agent/keeper/spill_files.h"

namespace muster::keeper {

// Our end of one of a rank's two streams.
struct OutputSource : OutputTarget {
  bool interactive = false;  // It echoes what a user types, which must not wait for a newline.
  Fd fd;
};

class OutputPipes {
 public:
  struct Handlers {
    std::function<void(Rank, const std::string& reason)> on_loss;
    std::function<void(const std::string& text)> on_remark;
  };

  OutputPipes(AgentLink& link, Handlers handlers) : link_(link), handlers_(std::move(handlers)) {}

  void set_plan(const OutputPlan& plan, const OutputRing::Address& ring) {
    plan_ = plan;
    ring_address_ = ring;
  }
  void Add(Rank rank, OutputSource source);
  void Watch(Poller& poller);
  // Passes on the starts of lines that have waited long enough.
  void ShowUnfinishedLines();

  void Acknowledge(uint64_t sequence);
  void AvoidRing();
  void Resend();

  // From now on, files take the place of the agent.
  void SpillTo(std::vector<std::string> places, std::string name);
  // Writes to them what it can.
  void Spill();
  // Why it cannot; empty if nothing waits.
  const std::string& spill_obstacle() const { return spill_obstacle_; }
  // Once all is delivered. A loss is laid to the rank `first`.
  void CloseSpill(Rank first);
  // From now on, what cannot be written there is dropped.
  void StopInsisting() { insisting_ = false; }

  bool HasRoom() const;
  // Of the ranks' ends.
  std::set<FileId> ids() const;
  // From now on a pipe ends with what it holds, even if some stranger keeps it open.
  void StopWaitingForWriters();
  // Every pipe has ended and all its bytes are acknowledged.
  bool delivered() const { return pipes_.empty() && kept_.empty(); }

 private:
  struct Pipe : OutputSource {
    Rank rank;
    size_t bytes_left = SIZE_MAX;
    std::string unfinished;
    bool widened = false;
    bool within_line = false;  // As far as it has been passed on.
  };
  struct Passing {
    bool in_ring = false;  // The bytes lie in its room.
    bool last = false;
  };
  struct Kept {
    std::string frame;
    size_t cost;
  };

  void ReadReady();
  void Read(Pipe& pipe);
  char* RoomInRing(const Pipe& pipe);
  void PassOn(Pipe& pipe, std::string_view bytes, Passing how);
  void Close(Pipe& pipe);  // And destroys it.

  AgentLink& link_;
  Handlers handlers_;
  OutputPlan plan_;
  std::map<int, Pipe> pipes_;  // By descriptor, as are the next two.
  ReadySet ready_;
  std::map<int, Clock::time_point> show_at_;  // Of the pipes that hold the start of a line.
  size_t widened_pipes_ = 0;
  std::unique_ptr<char[]> buffer_;
  std::deque<Kept> kept_;  // The first has the number `first_kept_`.
  uint64_t first_kept_ = 0;
  size_t kept_cost_ = 0;

  OutputRing::Address ring_address_;  // Until it has been tried.
  std::optional<OutputRing> ring_;
  size_t bytes_read_ = 0;

  std::optional<SpillFiles> spill_;
  std::string spill_obstacle_;
  Deadline spill_again_at_;
  bool insisting_ = true;
  bool has_dropped_ = false;
};

}  // namespace muster::keeper
