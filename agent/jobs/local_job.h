// One job's ranks on this node, from their launch until the controller releases the job. It judges
// what the shepherd and the front ends tell it, and reports the outcome.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "agent/exchange/exchange.h"
#include "agent/jobs/endings.h"
#include "agent/jobs/output_sender.h"
#include "agent/jobs/verdicts.h"
#include "agent/jobs/witness.h"
#include "agent/local/frame_pipe.h"
#include "agent/local/job_host.h"
#include "agent/local/pmi_session.h"
#include "common/text.h"

namespace muster::agent {

// What the jobs on a node share.
struct JobContext {
  Executor& executor;
  Exchange& exchange;
  ControllerCalls& controller_calls;
  std::string own_node;
  // Dropped while the controller is away; reports are all sent again when it is back.
  std::function<void(const wire::SessionRequest&)> tell_controller;
  std::function<const std::string&()> topology_xml;
  std::function<std::shared_ptr<rpc::Stream>()> open_output_stream;
};

class LocalJob final : public JobHost {
 public:
  // `shepherd` has been sent the launch, by this agent or an earlier one.
  LocalJob(const JobContext& context, const wire::LaunchJob& launch, std::shared_ptr<JobData> data,
           std::unique_ptr<FramePipe> shepherd);

  const wire::JobReport& report() const { return report_; }

  // Orders from the controller.
  void Signal(const wire::SignalJob& order);
  void WriteStdin(const wire::StdinData& data);
  void ResumeHeldRanks();
  void NoteEvent(const wire::Event& event);
  wire::Inspection Inspect(bool with_history) const;

  // Without this the ranks outlive the object, as they must outlive the agent.
  void Release() { Tell(keeper::Release{}); }

  // A fence waits for a rank that has exited. Returns whether the job ends for it.
  bool NoteDesertion(Rank rank);

  const std::shared_ptr<JobData>& data() const override { return data_; }
  EventBox& events() override { return events_; }
  Activity& activity() override { return witness_.activity(); }
  Observers<>& node_attribute_put() override { return node_attribute_put_; }
  ControllerCalls& controller() override { return context_.controller_calls; }
  bool Admits(uid_t user, std::string_view secret) const override;
  std::string TopologyPath() const override;
  const RankSet& dead() const override { return dead_; }
  void Ring(Rank rank, uint64_t verdict) override;
  bool behind_gateway() const override { return behind_gateway_; }
  void NoteInit(Rank rank, Protocol protocol) override;
  bool held_in_init() const override { return hold_ == v1::HOLD_IN_INIT; }
  void AwaitRelease(const std::shared_ptr<Waiter>& waiter) override;
  void NoteHangUp(Rank rank) override;
  void Abort(Rank rank, int status, std::string_view message) override;
  void Fail(Rank rank, const absl::Status& status) override;
  absl::Status CleanUpLater(std::vector<local::Litter> litter) override;

 private:
  void Handle(const keeper::Prepared& event);
  void Handle(const keeper::Started& event);
  void Handle(const keeper::AllGone& event);
  void Handle(const keeper::MpiLoaded& event);
  void Handle(const keeper::MpiApart& event);
  void Handle(const keeper::Remark& event) {
    Remark(Cat("on ", context_.own_node, ", ", event.text));
  }
  void Handle(const keeper::Waiting& event) { waiting_ = event; }
  void Handle(const keeper::SignalsDelivered& event);
  void Handle(const keeper::GraceOver& event) { endings_.Note(event); }
  void Handle(const keeper::CanSpill& /*event*/) { output_.AllowSpilling(); }
  void Handle(const keeper::OutputEnd& /*event*/) { Enter(wire::JobReport::PHASE_DELIVERED); }
  void Handle(const keeper::Output& event);
  void Handle(const keeper::OutputRewind& /*event*/) { output_.NoteRewound(); }
  void Handle(const keeper::LaunchFailed& event);
  void Handle(const keeper::RankExited& event);
  void Handle(const keeper::PmiData& event);
  void Handle(const keeper::StdinTaken& event);
  bool Restart(Rank rank, const std::optional<v1::JobResult>& failure);
  void NoteExitForGood(Rank rank);
  void NoteUnseenWait();
  // For a job that was launched on a sketch of it.
  void ProvideTopology();
  void OnShepherdFrame(Frame& frame);
  void OnShepherdGone();

  void Tell(const auto& message) { shepherd_->Send(EncodeFrame(message)); }
  Verdicts On(Rank rank) const;
  void Enter(wire::JobReport::Phase phase);
  void Report() const;
  void Remark(const std::string& text);
  void Recall();
  // `culprit` is the rank here whose failure it is.
  void End(int signal, std::optional<Rank> culprit = std::nullopt);
  uint32_t GraceMilliseconds(int signal) const;
  // The first failure counts. What follows it, or an order to end, is its consequence.
  void EndWith(const v1::JobResult& failure);

  const JobContext& context_;
  const std::shared_ptr<JobData> data_;
  const std::string secret_;
  const uid_t user_;
  const absl::Duration grace_;
  const uint32_t max_restarts_;
  const bool continuous_;
  const AllowedExits allowed_exits_;
  const bool awaited_by_parent_;
  std::unique_ptr<FramePipe> shepherd_;
  v1::Hold hold_;
  std::vector<std::shared_ptr<Waiter>> held_;
  OutputSender output_;
  Witness witness_;
  Endings endings_;
  keeper::Waiting waiting_;
  Observers<> node_attribute_put_;
  std::map<Rank, PmiSession> pmi_;
  EventBox events_{data_->nspace()};

  wire::JobReport report_;
  bool ending_ = false;
  std::string job_directory_;
  size_t litter_bytes_ = 0;
  std::map<Rank, Subscription> hung_up_;
  std::optional<Rank> left_without_joining_;
  bool uses_pmi_ = false;
  RankSet dead_;
  bool behind_gateway_ = false;
  bool contacted_ = false;

  struct Restarts {
    Backoff backoff{absl::Milliseconds(100), absl::Seconds(30)};
    Subscription pause;
  };
  std::map<Rank, Restarts> restarts_;
  RankSet exited_;
  Subscription report_exits_;
  uint32_t tones_to_ring_ = 0;
  Lifetime lifetime_{context_.executor};
};

}  // namespace muster::agent
