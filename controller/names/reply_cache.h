// The answers to the latest requests that have taken something away. A caller whose answer was lost
// with a controller asks again, and must not find that somebody has been there first.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "common/job_model.h"
#include "controller/store/records.h"
#include "muster/internal/v1/records.pb.h"

namespace muster::controller {

class ReplyCache {
 public:
  void Load(Store& store, Store::Committed done);

  // Null if there is none.
  const wire::CachedReply* Find(const std::string& request) const;

  // The caller commits `writes`, and calls Forget if that fails.
  void Add(const std::string& request, const std::vector<v1::Entry>& entries,
           std::vector<Store::Write>& writes);
  void Forget(const std::string& request) { by_request_.erase(request); }

 private:
  void Keep(wire::CachedReply reply);

  std::deque<wire::CachedReply> replies_;
  std::map<std::string, const wire::CachedReply*> by_request_;
  size_t bytes_ = 0;
};

}  // namespace muster::controller
