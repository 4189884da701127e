#include "cli/output_feed.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/rpc/public_methods.h"

namespace muster::cli {
namespace {

constexpr size_t kMaxUnwrittenBytes = 1 << 20;

bool StdoutIsStderr() {
  struct stat out {};
  struct stat err {};
  return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
         out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

}  // namespace

OutputFeed::OutputFeed(Client& client, const v1::StreamOutputRequest& request,
                       std::function<void()> on_change)
    : on_change_(std::move(on_change)),
      writer_(client.loop(),
              [this] {
                Pace();
                on_change_();
              }),
      merger_(client.loop(), StdoutIsStderr(),
              [this](v1::StreamOutputResponse lines) {
                if (!abandoned_) writer_.Write(std::move(lines));
              }),
      stream_(rpc::CallForStream(client.channel(), rpc::kStreamOutput, request,
                                 std::bind_front(&OutputFeed::OnOutput, this),
                                 [this, &client](const absl::Status& status) {
                                   merger_.Finish();
                                   ended_ = client.Explain(status);
                                   on_change_();
                                 })) {}

void OutputFeed::OnOutput(v1::StreamOutputResponse& output) {
  if (abandoned_) return;
  if (output.skipped_bytes() > 0) {
    v1::StreamOutputResponse note;  // Through the writer, so that it appears where the gap is.
    note.add_chunks()->set_stream(v1::OutputChunk::STREAM_STDERR);
    note.mutable_chunks(0)->set_data(
        Cat("muster: about ", output.skipped_bytes(), " bytes of output are no longer kept\n"));
    writer_.Write(std::move(note));
  }
  merger_.Add(output);
  Pace();
}

void OutputFeed::Pace() {
  const bool paused = !abandoned_ && writer_.unwritten_bytes() > kMaxUnwrittenBytes;
  if (stream_) stream_->SetPaused(paused);
  merger_.SetPaused(paused);
}

void OutputFeed::Abandon() {
  abandoned_ = true;
  Pace();
  on_change_();
}

std::optional<absl::Status> OutputFeed::outcome() const {
  return is_behind() && !abandoned_ ? std::nullopt : ended_;
}

}  // namespace muster::cli
