#include "agent/local/pmi_session.h"

#include "common/text.h"

namespace muster::agent {
namespace {

// A spawn's arguments are the only long thing that a client sends.
constexpr size_t kMaxRequestBytes = 128 << 10;

}  // namespace

void PmiSession::Receive(uint64_t offset, std::string_view bytes) {
  if (unanswered_.empty())
    served_ = answered_ = offset;  // An earlier agent may have begun this session.
  unanswered_.append(bytes);
  ServeRequests();
}

void PmiSession::ServeRequests() {
  while (served_ == answered_ || from_thread_) {
    const std::optional<pmi::Request> request =
        pmi::Parse(std::string_view(unanswered_).substr(served_ - answered_));
    if (!request) break;
    if (served_ > answered_) Finish(served_, "");
    const uint64_t end = served_ += request->length;
    from_thread_ = !(*request)["thrid"].empty() || !(*request)["group"].empty();
    commands_.Serve({*request, end, [this, end](const std::string& reply) {
                       Finish(end, reply);
                       if (!unanswered_.empty())
                         resume_ =
                             scheduler_.After(absl::ZeroDuration(), [this] { ServeRequests(); });
                     }});
  }
  if (served_ == answered_ && unanswered_.size() > kMaxRequestBytes) {
    host_.Fail(rank_, absl::InvalidArgumentError(
                          Cat("it sent a PMI request of more than ", kMaxRequestBytes, " bytes")));
  }
}

void PmiSession::Finish(uint64_t end, std::string_view reply) {
  unanswered_.erase(0, end - std::min(end, answered_));
  answered_ = std::max(answered_, end);
  answer_(answered_, reply);
}

}  // namespace muster::agent
