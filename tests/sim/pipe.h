// A Unix socket between an agent and a model of a rank or a shepherd.
#pragma once

#include <cstring>
#include <memory>

#include "agent/local/frame_pipe.h"
#include "tests/sim/world.h"

namespace muster::sim {

class Pipe : public std::enable_shared_from_this<Pipe> {
 public:
  using Handlers = agent::FramePipe::Handlers;

  Pipe(World& world, Life& agent) : world_(world), agent_(agent) {}

  std::unique_ptr<agent::FramePipe> AgentsEnd() {
    return std::make_unique<End>(shared_from_this());
  }

  // The model's end.
  Handlers model;
  void Send(const auto& message, uint64_t tag = 0) {
    Carry(up_, &Pipe::agents_, EncodeFrame(message, tag));
  }

 private:
  class End final : public agent::FramePipe {
   public:
    explicit End(std::shared_ptr<Pipe> pipe) : pipe_(std::move(pipe)) {}
    ~End() override {
      pipe_->agents_ = {};
      pipe_->Carry(pipe_->down_, &Pipe::model, "");
    }

    void set_handlers(Handlers handlers) override { pipe_->agents_ = std::move(handlers); }
    void Send(std::string frame, Fd /*fd*/) override {
      if (pipe_->agent_.alive()) pipe_->Carry(pipe_->down_, &Pipe::model, std::move(frame));
    }

   private:
    const std::shared_ptr<Pipe> pipe_;
  };

  // No bytes is the end.
  void Carry(Lane& lane, Handlers Pipe::*to, std::string bytes) {
    lane.Pass(world_, absl::Milliseconds(10),
              [self = shared_from_this(), to, bytes = std::move(bytes)] {
                const Handlers handlers = (*self).*to;
                if (bytes.empty())
                  return handlers.on_closed ? handlers.on_closed(absl::OkStatus()) : void();
                FrameHeader header{};
                std::memcpy(&header, bytes.data(), sizeof header);
                Frame frame{header.type, header.tag, std::string_view(bytes).substr(sizeof header)};
                if (handlers.on_frame) handlers.on_frame(frame);
              });
  }

  World& world_;
  Life& agent_;
  Handlers agents_;
  Lane up_;
  Lane down_;
};

}  // namespace muster::sim
