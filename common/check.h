// Failing: by abort where one of our own invariants is broken, and by status everywhere else.
#pragma once

#include <absl/status/status.h>

#include <cstdio>
#include <cstdlib>

namespace muster {

[[noreturn]] inline void CheckFailed(const char* file, int line, const char* condition) {
  std::fprintf(stderr, "muster: %s:%d: check failed: %s\n", file, line, condition);
  std::abort();
}

}  // namespace muster

#define MUSTER_CHECK(condition) \
  ((condition) ? void() : ::muster::CheckFailed(__FILE__, __LINE__, #condition))

#define MUSTER_RETURN_IF_ERROR(expression) \
  if (::absl::Status status_ = (expression); !status_.ok()) return status_
