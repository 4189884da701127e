#include "common/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <atomic>

#include "common/text.h"

namespace muster::log {
namespace {

// Never destroyed: gRPC's threads may log while the process exits.
std::atomic<spdlog::logger*> logger = nullptr;

spdlog::level::level_enum ToSpdlog(Level level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  return kLevels[static_cast<size_t>(level)];
}

}  // namespace

void Start(Level lowest) {
  auto* started = new spdlog::logger("muster", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  started->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
  started->set_level(ToSpdlog(lowest));
  logger = started;
}

void Write(Level level, std::string_view text) {
  if (spdlog::logger* to = logger) to->log(ToSpdlog(level), spdlog::string_view_t(Printable(text)));
}

}  // namespace muster::log
