// The reserved keys that describe a job, derived from its JobInfo when they are asked for.
#pragma once

#include <pmix_common.h>

#include <optional>
#include <string>
#include <string_view>

#include "common/base/job_info.h"

namespace muster::shim {

// What a question is about. A get names only some of these; the rest are the asker's own.
struct Subject {
  const JobInfo& job;
  std::optional<Rank> rank;
  uint32_t app = 0;
  std::string_view node;
  std::string_view job_directory;  // Empty for a job other than the asker's.
};

// A value from malloc; null if the key is not one of these facts or does not apply to the subject.
pmix_value_t* FactAbout(const Subject& subject, std::string_view key);

// A string value from malloc.
pmix_value_t* NewString(std::string_view text);

// The names of a job's nodes, with commas between.
std::string NodeList(const JobInfo& job);

}  // namespace muster::shim
