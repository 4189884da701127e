#include "agent/jobs/output_sender.h"

#include "common/rpc/typed.h"

namespace muster::agent {
namespace {

constexpr absl::Duration kRetryDelay = absl::Milliseconds(250);

}  // namespace

void OutputSender::Add(const keeper::Output& output) {
  if (retry_) return;
  if (batch_.sequence() + batch_.chunks_size() != output.sequence) Flush();
  if (batch_.chunks().empty()) batch_.set_sequence(output.sequence);
  *batch_.add_chunks() = formatter_.Format(output);
  // All that came in one read from the shepherd goes in one message.
  if (!flush_) flush_ = context_.executor.After(absl::ZeroDuration(), [this] { Flush(); });
}

void OutputSender::Flush() {
  flush_.reset();
  if (batch_.chunks().empty()) return;
  if (!stream_) Open();
  stream_->Send(std::exchange(batch_, {}).SerializeAsString());
}

void OutputSender::Open() {
  stream_ = rpc::ScopedStream(context_.open_output_stream());
  stream_->Start({
      .on_message = rpc::Parsing<wire::OutputResponse>(
          *stream_, std::bind_front(&OutputSender::OnAnswer, this)),
      .on_closed = [this](const absl::Status& /*status*/) { OnClosed(); },
  });
  batch_.set_nspace(nspace_);
  batch_.set_node(context_.own_node);
  batch_.set_can_spill(can_spill_);
}

void OutputSender::OnAnswer(const wire::OutputResponse& answer) const {
  shepherd_.Send(EncodeFrame(keeper::OutputAck{answer.sequence()}));
  if (answer.spill()) shepherd_.Send(EncodeFrame(keeper::Spill{}));
}

void OutputSender::OnClosed() {
  batch_.Clear();
  retry_ = context_.executor.After(kRetryDelay,
                                   [this] { shepherd_.Send(EncodeFrame(keeper::OutputRewind{})); });
}

}  // namespace muster::agent
