// The daemons' log, on stderr. It is silent until it is started, as it is in embedded mode.
#pragma once

#include <string_view>

#include "common/text.h"

namespace muster::log {

enum class Level { kDebug, kInfo, kWarning, kError };

// A line of JSON has "time", "level" and "message".
enum class Format { kText, kJson };

void Start(Level lowest, Format format = Format::kText);
bool IsJson();

// Safe for threads. Control characters are escaped, so a user's text cannot forge a line.
void Write(Level level, std::string_view text);

bool Wants(Level level);
void Debug(const auto&... parts) {
  if (Wants(Level::kDebug)) Write(Level::kDebug, Cat(parts...));
}
void Info(const auto&... parts) { Write(Level::kInfo, Cat(parts...)); }
void Warning(const auto&... parts) { Write(Level::kWarning, Cat(parts...)); }
void Error(const auto&... parts) { Write(Level::kError, Cat(parts...)); }

}  // namespace muster::log
