// Reads the stdout and stderr of a job's ranks, and keeps every byte until it is acknowledged.
// While too much is unacknowledged it reads nothing, which makes the ranks wait for their reader.
//
// It passes on whole lines. The start of a line waits a moment for its end, and then goes as it is.
#pragma once

#include <deque>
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

  void set_plan(const OutputPlan& plan) { plan_ = plan; }
  void Add(Rank rank, OutputSource source);
  void Watch(Poller& poller);
  // Passes on the starts of lines that have waited long enough.
  void ShowUnfinishedLines();

  void Acknowledge(uint64_t sequence);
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
  bool delivered() const { return open_pipes_ == 0 && kept_.empty(); }

 private:
  struct Pipe : OutputSource {
    Rank rank;
    size_t bytes_left = SIZE_MAX;
    std::string unfinished;
    Deadline show_at;
    bool widened = false;
    bool within_line = false;  // As far as it has been passed on.
  };
  struct Kept {
    std::string frame;
    size_t cost;
  };

  void Read(size_t index);
  void PassOn(Pipe& pipe, std::string_view bytes, bool last = false);
  void Close(Pipe& pipe);

  AgentLink& link_;
  Handlers handlers_;
  OutputPlan plan_;
  std::vector<Pipe> pipes_;
  size_t open_pipes_ = 0;
  size_t next_turn_ = 0;  // The pipe that is asked first, so that none starves when room is short.
  size_t widened_pipes_ = 0;
  std::unique_ptr<char[]> buffer_;
  std::deque<Kept> kept_;  // The first has the number `first_kept_`.
  uint64_t first_kept_ = 0;
  size_t kept_cost_ = 0;

  std::optional<SpillFiles> spill_;
  std::string spill_obstacle_;
  Deadline spill_again_at_;
  bool insisting_ = true;
  bool has_dropped_ = false;
};

}  // namespace muster::keeper
