// Removes names when the rank, app, job or session that they last as long as is over.
#pragma once

#include <vector>

#include "controller/jobs/lifecycle.h"
#include "controller/names/name_table.h"

namespace muster::controller {

class NameExpiry {
 public:
  NameExpiry(Lifecycle& lifecycle, NameTable& names);

  // For names whose jobs finished just as an earlier controller stopped.
  void ExpireOrphans();

 private:
  void Expire(JobId root);

  Lifecycle& lifecycle_;
  NameTable& names_;
  std::vector<Subscription> subscriptions_;
};

}  // namespace muster::controller
