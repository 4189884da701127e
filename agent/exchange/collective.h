// The fences of one signature on one node: an allgather over a tree of the nodes that take part.
//
// When its own ranks have entered and each child has reported, a node reports to its parent. The
// root then has everything, and it flows back down. One fence is on the wire at a time, and its
// number is in every message, so duplicates are harmless. Nothing is sent twice unless a link
// drops.
//
// The ledger is all that a node keeps of a fence that is over. A neighbour that has missed the
// result, through a crash or because the tree has changed, gets one that is made from the segment.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/exchange/context.h"
#include "agent/exchange/local_gather.h"
#include "agent/exchange/signature.h"

namespace muster::agent {

class Collective {
 public:
  Collective(const ExchangeContext& context, Signature signature,
             std::unique_ptr<LocalGather> local);
  ~Collective();

  const Signature& signature() const { return signature_; }

  // No fence is under way.
  bool idle() const {
    return !local_->any_entered() && children_arrived_ == 0 && called_for_ <= local_->number();
  }

  // All ranks here have entered, and only other nodes are waited for.
  bool committed() const { return local_->sealed(); }

  void Enter(const JobData& job, Rank rank, Arrival arrival);
  // Returns false if the sender is no neighbour of this node in the tree.
  bool Receive(const std::string& from, wire::PeerMessage& message);
  void NoteExit(const JobData& job, Rank rank);
  void NoteLinkLost(const std::string& node);
  // Goes on in a tree without the nodes that its jobs have lost.
  void NoteNodesLost();

  // Fails this fence and all later ones, on every node.
  void Break(const std::string& reason, bool ours, const std::string& told_by = "");

 private:
  struct Neighbour {
    wire::Peer peer;
    bool arrived = false;  // A child has reported for this fence.
    bool called = false;   // A child has been told that it is waited for.
    bool unsure = false;   // Something sent to it or by it may have been lost.
    int failures = 0;      // Sends that failed in a row.
  };

  // Returns whether the tree has changed.
  bool Plant();
  Neighbour* FindNeighbour(const std::string& node);
  bool IsParent(const Neighbour& neighbour) const {
    return has_parent_ && &neighbour == &neighbours_.back();
  }
  size_t child_count() const { return neighbours_.size() - (has_parent_ ? 1 : 0); }

  void OnUp(Neighbour& child, wire::FenceUp& up);
  void OnCall(Neighbour& parent, const wire::FenceCall& call);
  void OnDown(Neighbour& parent, wire::FenceDown& down);
  void Advance();
  void Report();
  void Complete(wire::Gathered& gathered);
  absl::Status Absorb(const wire::Gathered& gathered);

  wire::Gathered Recall();
  wire::PeerMessage Up(uint64_t number, wire::Gathered gathered) const;
  wire::PeerMessage Down(uint64_t number, wire::Gathered gathered) const;
  void Send(Neighbour& to, const wire::PeerMessage& message);
  void SendBroken(Neighbour& to);
  void OnSent(const std::string& node, const absl::Status& status);
  void ChaseLater();
  void Chase();

  const ExchangeContext& context_;
  const Signature signature_;
  const std::unique_ptr<LocalGather> local_;
  std::vector<Neighbour> neighbours_;  // The children, and then the parent.
  bool has_parent_ = false;
  uint64_t tree_ = 0;

  // Of the fence under way.
  wire::Gathered gathered_;
  absl::Time begun_at_;
  size_t children_arrived_ = 0;
  uint64_t called_for_ = 0;  // The parent waits for this many fences in all.

  std::optional<wire::PeerMessage> up_;  // Kept to be sent again.

  std::optional<std::string> broken_;
  bool broken_by_us_ = false;
  Subscription chase_;
  Lifetime lifetime_{context_.executor};
};

}  // namespace muster::agent
