// The events of one job on one node. The newest are kept for ranks that have not connected yet.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <string>

#include "agent/local/translation.h"
#include "common/base/frame_socket.h"
#include "common/observers.h"

namespace muster::agent {

class EventBox {
 public:
  explicit EventBox(std::string nspace) : nspace_(std::move(nspace)) {}

  void Add(const wire::Event& event) {
    constexpr size_t kMaxKeptBytes = 4 << 20;
    kept_bytes_ += kept_.emplace_back(event).SpaceUsedLong();
    ++added_;
    grown_.Notify();
    for (; kept_bytes_ > kMaxKeptBytes; kept_.pop_front())
      kept_bytes_ -= kept_.front().SpaceUsedLong();
  }

  // Sends the rank each event that it has not had yet, now and until the result is dropped.
  [[nodiscard]] Subscription Listen(Rank rank, const std::function<void(std::string frame)>& send) {
    const auto catch_up = [this, rank, send] {
      const uint64_t missed = added_ - std::exchange(seen_[rank], added_);
      for (size_t i = kept_.size() - std::min<uint64_t>(missed, kept_.size()); i < kept_.size();
           ++i) {
        if (IsFor(rank, kept_[i])) send(EncodeFrame(ToLocal(kept_[i])));
      }
    };
    catch_up();
    return grown_.Add(catch_up);
  }

 private:
  bool IsFor(Rank rank, const wire::Event& event) const {
    return event.targets().empty() ||
           std::ranges::any_of(event.targets(), [&](const wire::Members& some) {
             return some.nspace() == nspace_ && some.begin() <= rank && rank < some.end();
           });
  }

  const std::string nspace_;
  std::deque<wire::Event> kept_;
  size_t kept_bytes_ = 0;
  uint64_t added_ = 0;
  std::map<Rank, uint64_t> seen_;
  Observers<> grown_;
};

}  // namespace muster::agent
