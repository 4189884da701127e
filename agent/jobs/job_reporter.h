// What the controller is told of a job on this node. The whole report is sent at each change.
#pragma once

#include "agent/jobs/job_context.h"
#include "common/text.h"

namespace muster::agent {

class JobReporter {
 public:
  JobReporter(const JobContext& context, const std::string& nspace) : context_(context) {
    report_.set_nspace(nspace);
    report_.set_phase(wire::JobReport::PHASE_STARTING);
    report_.set_signals_delivered(0);
  }

  const wire::JobReport& report() const { return report_; }
  // A change goes out with the next report.
  wire::JobReport& draft() { return report_; }

  void Send() const {
    wire::SessionRequest message;
    *message.mutable_report() = report_;
    context_.tell_controller(message);
  }

  // The ranks of most jobs exit within a moment of each other, and cost no report of their own.
  void SendSoon() {
    if (delay_) return;
    delay_ = context_.executor.After(absl::Milliseconds(20), [this] {
      delay_.reset();
      Send();
    });
  }

  // These three send it.
  void Enter(wire::JobReport::Phase phase) {
    report_.set_phase(phase);
    Send();
  }
  void Remark(const std::string& text) {
    report_.add_remarks(ToText(text));
    Send();
  }
  void Warn(const std::string& text) {
    report_.set_warning(text);
    Send();
  }

 private:
  const JobContext& context_;
  wire::JobReport report_;
  Subscription delay_;
};

}  // namespace muster::agent
