// When the end of a certificate is near enough to be worth a warning.
#pragma once

#include <absl/time/time.h>

#include <optional>
#include <string>

#include "common/text.h"

namespace muster {

// cert-manager renews its usual certificates 30 days ahead, and those should raise no alarm.
inline constexpr absl::Duration kExpiryNotice = absl::Hours(28 * 24);

// Such as "expires in 3 days, at 2026-03-02 09:15 UTC". Nothing while that is far off.
inline std::optional<std::string> ExpiryWarning(absl::Time expiry, absl::Time now) {
  if (expiry > now + kExpiryNotice) return std::nullopt;
  const std::string date = absl::FormatTime("%Y-%m-%d %H:%M UTC", expiry, absl::UTCTimeZone());
  if (expiry <= now) return Cat("has expired, at ", date);
  const int64_t days = (expiry - now) / absl::Hours(24);
  return Cat("expires in ", days == 0 ? "less than a day" : Count(days, "day"), ", at ", date);
}

}  // namespace muster
