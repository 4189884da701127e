// What the targets of users' files and words all ask of an outcome.
#pragma once

#include <absl/status/status.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "common/check.h"
#include "common/spec/text_file.h"

namespace muster::fuzz {

// Protobuf refuses a string that is not UTF-8, so such a job would never reach the controller.
template <class Message>
void CheckTravels(const Message& message) {
  MUSTER_CHECK(Message().ParseFromString(message.SerializeAsString()));
}

inline void CheckIsRefusal(const absl::Status& status) {
  MUSTER_CHECK(absl::IsInvalidArgument(status) && !status.message().empty());
}

// The error reads "FILE:LINE: " with a line that the file has, or is one about the whole file.
inline void CheckNamesPlace(const absl::Status& status, const spec::UserFile& file) {
  CheckIsRefusal(status);
  MUSTER_CHECK(std::string(status.message()).starts_with(file.path));
  const std::string rest(status.message().substr(file.path.size()));
  for (const char* whole :
       {": it is not ", " names no host", " has no line for ", " ends without"}) {
    if (rest.starts_with(whole)) return;
  }
  MUSTER_CHECK(rest.starts_with(':'));
  char* after = nullptr;
  const int64_t line = std::strtol(rest.c_str() + 1, &after, 10);
  MUSTER_CHECK(std::string_view(after).starts_with(": "));
  // Each line but the first follows a line end, and the file's last byte begins none.
  const auto ends = std::count_if(file.bytes.begin(), file.bytes.end() - 1,
                                  [](char byte) { return byte == '\n' || byte == '\r'; });
  MUSTER_CHECK(line >= 1 && line <= ends + 1);
}

}  // namespace muster::fuzz
