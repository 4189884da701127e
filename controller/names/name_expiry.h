// Removes names when the rank, app, job or session that they last as long as is over.
#pragma once

#include <vector>

#include "controller/job/job_table.h"
#include "controller/names/name_table.h"

namespace muster::controller {

class NameExpiry {
 public:
  NameExpiry(JobTable& jobs, NameTable& names);

  // For names whose jobs finished just as an earlier controller stopped.
  void ExpireOrphans();

 private:
  void Expire(JobId root);

  JobTable& jobs_;
  NameTable& names_;
  std::vector<Subscription> subscriptions_;
};

}  // namespace muster::controller
