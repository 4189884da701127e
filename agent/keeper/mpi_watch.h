// Looks into ranks that have not called the agent, for an MPI library that has started without it.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "agent/keeper/poller.h"
#include "common/base/ids.h"

namespace muster::keeper {

class MpiWatch {
 public:
  // `announce` gets the frames MpiLoaded and MpiApart, each at most once.
  explicit MpiWatch(std::function<void(std::string frame)> announce)
      : announce_(std::move(announce)) {}

  // `library` is the one that the first rank's program names, or empty.
  void Start(const std::string& library);
  void Stop() { next_look_.reset(); }

  const Deadline& next_look() const { return next_look_; }
  void Look(const std::map<pid_t, Rank>& ranks);

 private:
  void NoteLoaded(const std::string& library);

  std::function<void(std::string frame)> announce_;
  bool loaded_ = false;
  Clock::time_point since_;  // The launch, and then the loading.
  Deadline next_look_;
};

}  // namespace muster::keeper
