// The core that PMIx and PMI are both front ends to. It does no I/O: requests and peer messages go
// in, and answers and peer messages come out.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "agent/exchange/context.h"
#include "agent/exchange/fences.h"
#include "agent/exchange/job_table.h"
#include "agent/exchange/modex.h"
#include "agent/exchange/wait_table.h"

namespace muster::agent {

// Replies must not call back into the exchange; they may post a task that does.
class Exchange {
 public:
  Exchange(ExchangeContext context, std::function<void(const std::string&)> ask_controller,
           WaitTable::Limits limits = {});

  WaitTable& waits() { return waits_; }
  JobTable& jobs() { return jobs_; }
  const JobTable& jobs() const { return jobs_; }
  Fences& fences() { return fences_; }
  Modex& modex() { return modex_; }

  absl::Status Commit(JobData& job, Rank rank, std::span<const local::Entry> entries);

  // What a local rank does. Init may follow finalize.
  static void NoteInit(JobData& job, Rank rank, Protocol protocol);
  void NoteFinalize(JobData& job, Rank rank, Protocol protocol);
  void NoteExit(JobData& job, Rank rank);

  // Fails whatever waits for the job. Does nothing if it is not known.
  void RemoveJob(const std::string& nspace);

  void Receive(const wire::Peer& from, wire::PeerMessage message);
  // Messages to or from that node may have gone astray.
  void NoteLinkLost(const std::string& node);
  void NoteNodesLost(const wire::NodesLost& news);

 private:
  const ExchangeContext context_;
  WaitTable waits_;
  JobTable jobs_;
  Fences fences_;
  Modex modex_;
};

}  // namespace muster::agent
