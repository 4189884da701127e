#include "agent/local/pmi_session.h"

#include "common/text.h"

namespace muster::agent {
namespace {

// A spawn's arguments are the only long thing that a client sends.
constexpr size_t kMaxRequestBytes = 128 << 10;

}  // namespace

void PmiSession::Receive(uint64_t offset, std::string_view bytes, std::string_view memo) {
  if (unanswered_.empty())
    served_ = answered_ = offset;  // An earlier agent may have begun this session.
  unanswered_.append(bytes);
  if (!memo.empty()) {
    parked_ = Decode<std::vector<Parked>>(memo).value_or(std::vector<Parked>());
    for (const Parked& earlier : std::vector(parked_)) {
      if (const std::optional<pmi::Request> request = pmi::Parse(earlier.text))
        Serve(*request, earlier.end);
    }
  }
  ServeRequests();
}

void PmiSession::ServeRequests() {
  while (served_ == answered_ || from_thread_) {
    const std::optional<pmi::Request> request =
        pmi::Parse(std::string_view(unanswered_).substr(served_ - answered_));
    if (!request) break;
    if (served_ > answered_) {
      ParkLatest();
      Finish(served_, "");
    }
    const uint64_t end = served_ += request->length;
    from_thread_ = !(*request)["thrid"].empty() || !(*request)["group"].empty();
    Serve(*request, end);
  }
  if (served_ == answered_ && unanswered_.size() > kMaxRequestBytes) {
    host_.Fail(rank_, absl::InvalidArgumentError(
                          Cat("it sent a PMI request of more than ", kMaxRequestBytes, " bytes")));
  }
}

void PmiSession::Serve(const pmi::Request& request, uint64_t end) {
  const auto reply = [this, end, is_spawn = request.command == "spawn"](const std::string& text) {
    if (!is_spawn || !text.empty()) {
      std::erase_if(parked_, [&](const Parked& earlier) {
        return earlier.end == end || (is_spawn && earlier.text.starts_with("mcmd="));
      });
    } else if (end > answered_) {
      ParkLatest();
    }
    Finish(end, text);
    if (!unanswered_.empty())
      resume_ = executor_.After(absl::ZeroDuration(), [this] { ServeRequests(); });
  };
  commands_.Serve({request, end, reply});
}

// Past the limit a request is served all the same, but does not outlive this agent.
void PmiSession::ParkLatest() {
  if (Encode(parked_).size() > kMaxRequestBytes) return;
  parked_.push_back({served_, unanswered_.substr(0, served_ - answered_)});
}

void PmiSession::Finish(uint64_t end, std::string_view reply) {
  unanswered_.erase(0, end - std::min(end, answered_));
  answered_ = std::max(answered_, end);
  answer_(answered_, reply, parked_.empty() ? "" : Encode(parked_));
}

}  // namespace muster::agent
