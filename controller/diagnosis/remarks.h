// Passes on what a job's nodes have to say to its user: into its output, and into its record.
#pragma once

#include "controller/output/outputs.h"

namespace muster::controller {

class Remarks {
 public:
  Remarks(Lifecycle& lifecycle, Outputs& outputs)
      : lifecycle_(lifecycle),
        outputs_(outputs),
        on_report_(lifecycle.reported.Add(
            [this](LiveJob& job, const std::string& /*node*/, const wire::JobReport& report) {
              for (const std::string& remark : report.remarks()) Add(job, remark);
            })) {}

 private:
  // As many as are worth reading in `why`. The next controller repeats none of these.
  static constexpr int kMaxRemarksStored = 32;

  void Add(LiveJob& job, const std::string& remark) {
    if (job.finishing || !job.remarks.insert(remark).second) return;
    outputs_.Remark(job, remark);
    if (job.record.remarks_size() == kMaxRemarksStored) return;
    job.record.add_remarks(remark);
    lifecycle_.Save(job, LogFailure);
  }

  Lifecycle& lifecycle_;
  Outputs& outputs_;
  Subscription on_report_;
};

}  // namespace muster::controller
