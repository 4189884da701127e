#include "agent/keeper/mpi_watch.h"

#include <algorithm>

#include "agent/keeper/program_kind.h"
#include "agent/keeper/protocol.h"

namespace muster::keeper {

void MpiWatch::Start(const std::string& library) {
  since_ = Clock::now();
  if (!library.empty()) NoteLoaded(library);
  // A program that names its library has usually called by then, and should not be slowed before.
  next_look_ = since_ + std::chrono::milliseconds(library.empty() ? 4 : 100);
}

void MpiWatch::NoteLoaded(const std::string& library) {
  if (std::exchange(loaded_, true)) return;
  since_ = Clock::now();
  announce_(EncodeFrame(MpiLoaded{library}));
}

// The longer nothing has happened, the less often. A short program is past its init for only a few
// milliseconds.
void MpiWatch::Look(const std::map<pid_t, Rank>& ranks) {
  next_look_.reset();
  if (!ranks.empty()) {
    const auto& [pid, rank] = *ranks.begin();
    const LoadedMpi found = FindLoadedMpi(pid);
    if (!found.library.empty()) NoteLoaded(found.library);
    if (found.initialized) return announce_(EncodeFrame(MpiApart{rank, found.library}));
  }
  const Clock::time_point now = Clock::now();
  next_look_ =
      now + std::clamp<Clock::duration>((now - since_) / (loaded_ ? 200 : 3),
                                        std::chrono::milliseconds(1), std::chrono::seconds(2));
}

}  // namespace muster::keeper
