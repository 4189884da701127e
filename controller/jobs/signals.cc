#include "controller/jobs/signals.h"

#include <algorithm>

#include "common/base/hash.h"
#include "common/text.h"

namespace muster::controller {
namespace {

// Both lists are written with the job's record at each signal.
constexpr int kMaxPendingSignals = 4096;
constexpr int kMaxRequestsRemembered = 1024;

template <class List, class Predicate>
void EraseFrom(List& list, Predicate unwanted) {
  list.erase(std::remove_if(list.begin(), list.end(), unwanted), list.end());
}

bool HasRequest(const LiveJob& job, const std::string& request_id) {
  return std::ranges::count(job.record.signal_requests(), StableHash(request_id)) > 0;
}

void ForgetDelivered(LiveJob& job) {
  uint64_t done = job.signals_stored;
  for (const auto& [node, share] : job.shares()) {
    if (share.phase < wire::JobReport::PHASE_GONE) done = std::min(done, share.signals.done);
  }
  EraseFrom(*job.record.mutable_pending_signals(),
            [done](const wire::SignalJob& order) { return order.sequence() <= done; });
}

void AddPending(LiveJob& job, int signal, const wire::Members* ranks) {
  wire::SignalJob& order = *job.record.add_pending_signals();
  order.set_signal(signal);
  job.record.set_last_signal(job.record.last_signal() + 1);
  order.set_sequence(job.record.last_signal());
  if (ranks == nullptr) return;
  order.mutable_ranks()->set_begin(ranks->begin());
  order.mutable_ranks()->set_end(ranks->end());
}

// Takes back the signals after `before` and up to `last`, whose caller is told that they failed.
void Withdraw(LiveJob& job, uint64_t before, uint64_t last, const std::string& request_id) {
  EraseFrom(*job.record.mutable_pending_signals(), [&](const wire::SignalJob& order) {
    return before < order.sequence() && order.sequence() <= last;
  });
  EraseFrom(*job.record.mutable_signal_requests(),
            [hash = StableHash(request_id)](uint64_t each) { return each == hash; });
}

}  // namespace

Signals::Signals(NodeTable& nodes, Lifecycle& lifecycle)
    : nodes_(nodes),
      lifecycle_(lifecycle),
      on_report_(lifecycle.reported.Add(std::bind_front(&Signals::OnReport, this))) {}

bool Signals::NoteRequest(LiveJob& job, const std::string& request_id) {
  if (request_id.empty()) return true;
  if (HasRequest(job, request_id)) return false;
  auto& requests = *job.record.mutable_signal_requests();
  if (requests.size() >= kMaxRequestsRemembered) requests.erase(requests.begin());
  requests.Add(StableHash(request_id));
  return true;
}

void Signals::Send(LiveJob& job, int signal, std::span<const wire::Members> ranks,
                   const std::string& request_id, Store::Committed done) {
  ForgetDelivered(job);
  const size_t pending = job.record.pending_signals_size() + std::max<size_t>(ranks.size(), 1);
  if (pending > kMaxPendingSignals && !HasRequest(job, request_id)) {
    return done(absl::ResourceExhaustedError(Cat("at most ", kMaxPendingSignals, " signals of job ",
                                                 Number(job.id()), " can wait for its nodes")));
  }
  const uint64_t before = job.record.last_signal();
  if (NoteRequest(job, request_id)) {
    if (ranks.empty()) AddPending(job, signal, nullptr);
    for (const wire::Members& some : ranks) AddPending(job, signal, &some);
  }
  // A number that the next controller gave out again would be dropped as a repeat.
  lifecycle_.Save(job, [this, id = job.id(), before, last = job.record.last_signal(), request_id,
                        done = std::move(done)](const absl::Status& status) {
    LiveJob* live = lifecycle_.Find(id);
    if (live == nullptr || live->finishing) return done(absl::OkStatus());
    if (!status.ok()) {
      if (last > before) Withdraw(*live, before, last, request_id);
      return done(status);
    }
    if (!request_id.empty() && last == before && !HasRequest(*live, request_id))
      return done(absl::UnavailableError("an earlier try at this signal could not be stored"));
    live->signals_stored = last;
    for (const auto& [node, share] : live->shares()) {
      if (share.phase == wire::JobReport::PHASE_RUNNING) SendDue(*live, node);
    }
    done(status);
  });
}

// Until a node has started all its ranks, a signal would miss some.
void Signals::OnReport(LiveJob& job, const std::string& node, const wire::JobReport& report) {
  SignalProgress& progress = job.SignalsOn(node);
  if (report.has_signals_delivered()) {
    progress.done = std::max(progress.done, report.signals_delivered());
    if (!std::exchange(progress.counted, true)) progress.sent = progress.done;
    // The store may be an older copy.
    job.record.set_last_signal(std::max(job.record.last_signal(), progress.done));
  }
  if (std::max(report.phase(), job.shares().at(node).phase) == wire::JobReport::PHASE_RUNNING)
    SendDue(job, node);
}

void Signals::SendDue(LiveJob& job, const std::string& node) {
  if (nodes_.Find(node)->session == nullptr) return;
  SignalProgress& progress = job.SignalsOn(node);
  for (const wire::SignalJob& pending : job.record.pending_signals()) {
    if (pending.sequence() <= progress.sent || pending.sequence() > job.signals_stored) continue;
    wire::SessionResponse order;
    (*order.mutable_signal() = pending).set_nspace(job.job().nspace());
    nodes_.Send(node, order);
    progress.sent = pending.sequence();
  }
  if (!progress.counted) progress.done = progress.sent;
}

}  // namespace muster::controller
