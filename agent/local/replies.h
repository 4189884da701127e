// Replies on the local socket.
#pragma once

#include <absl/status/status.h>

#include <string>

#include "common/base/frame_socket.h"
#include "common/base/local_protocol.h"

namespace muster::agent {

inline local::Code LocalCodeOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kOk: return local::Code::kOk;
    case absl::StatusCode::kInvalidArgument: return local::Code::kInvalid;
    case absl::StatusCode::kNotFound: return local::Code::kNotFound;
    case absl::StatusCode::kDeadlineExceeded: return local::Code::kTimeout;
    case absl::StatusCode::kResourceExhausted: return local::Code::kExhausted;
    case absl::StatusCode::kPermissionDenied: return local::Code::kDenied;
    case absl::StatusCode::kUnimplemented: return local::Code::kUnsupported;
    case absl::StatusCode::kAborted:
    case absl::StatusCode::kUnavailable: return local::Code::kUnreachable;
    case absl::StatusCode::kAlreadyExists: return local::Code::kExists;
    default: return local::Code::kFailed;
  }
}

// `payload` is sent on success, and the status's message otherwise.
inline std::string ReplyFrame(uint64_t tag, const absl::Status& status,
                              std::string_view payload = {}) {
  if (!status.ok()) payload = {status.message().data(), status.message().size()};
  return EncodeFrame(local::Reply{LocalCodeOf(status.code()), payload}, tag);
}

}  // namespace muster::agent
