#include "controller/output/output_budget.h"

namespace muster::controller {

void OutputBudget::NoteLive(JobId id, const std::string& user) {
  Forget(id);
  live_[id] = user;
}

void OutputBudget::NoteFinished(JobId id, const std::string& user) {
  Forget(id);
  const int64_t bytes = output_store_ == nullptr ? 0 : output_store_->ExtentOf(id).bytes;
  if (bytes == 0) return;
  Account& account = accounts_[user];
  account.finished[id] = bytes;
  account.finished_bytes += bytes;
  account_of_finished_[id] = &account;
  finished_bytes_ += bytes;
}

void OutputBudget::Forget(JobId id) {
  live_.erase(id);
  const auto entry = account_of_finished_.extract(id);
  if (!entry) return;
  const int64_t bytes = entry.mapped()->finished.extract(id).mapped();
  entry.mapped()->finished_bytes -= bytes;
  finished_bytes_ -= bytes;
}

bool OutputBudget::MakeRoom(int64_t bytes, const std::optional<std::string>& user) {
  // Some file systems take a while to show what has been freed, so they are asked only once.
  int64_t lack = bytes - output_store_->Room();
  if (lack > finished_bytes_) return false;
  while (lack > 0) {
    const Account* loser = ChooseLoser(user);
    if (loser == nullptr) return false;
    const auto [oldest, freed] = *loser->finished.begin();
    lack -= freed;
    Forget(oldest);
    output_store_->Empty(oldest);
  }
  return true;
}

const OutputBudget::Account* OutputBudget::ChooseLoser(
    const std::optional<std::string>& user) const {
  std::map<std::string, int64_t> held;
  for (const auto& [name, account] : accounts_) held[name] = account.finished_bytes;
  for (const auto& [id, name] : live_) held[name] += output_store_->ExtentOf(id).bytes;
  const Account* loser = nullptr;
  int64_t most = user ? held[*user] : 0;
  for (const auto& [name, account] : accounts_) {
    if (account.finished.empty() || held[name] < most) continue;
    loser = &account;
    most = held[name];
  }
  return loser;
}

}  // namespace muster::controller
