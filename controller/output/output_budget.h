// Whose output gives way when the store runs out of room.
//
// Only that of finished jobs goes: the oldest job's, of the user who has the most. So a user who
// floods the store loses their own output, and another user loses only what is above the flooder's.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "controller/output/output_store.h"

namespace muster::controller {

class OutputBudget {
 public:
  // Without a store, no output takes room.
  explicit OutputBudget(OutputStore* output_store) : output_store_(output_store) {}

  // A job's output is being written, or is no longer.
  void NoteLive(JobId id, const std::string& user);
  void NoteFinished(JobId id, const std::string& user);
  // It is no longer on the store.
  void Forget(JobId id);

  // Whether there is room for that many more bytes of a user's, or of nobody's, after making it.
  // Nothing is deleted where all that may go would not be enough.
  bool MakeRoom(int64_t bytes, const std::optional<std::string>& user);

 private:
  struct Account {
    std::map<JobId, int64_t> finished;  // With their bytes.
    int64_t finished_bytes = 0;
  };

  // Null if nobody's output may go for `user`.
  const Account* ChooseLoser(const std::optional<std::string>& user) const;

  OutputStore* const output_store_;
  std::map<JobId, std::string> live_;
  std::map<std::string, Account> accounts_;
  std::map<JobId, Account*> account_of_finished_;
  int64_t finished_bytes_ = 0;
};

}  // namespace muster::controller
