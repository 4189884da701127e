#include "common/log.h"

#include <absl/strings/str_replace.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <atomic>

#include "common/text.h"

namespace muster::log {
namespace {

// Never destroyed: gRPC's threads may log while the process exits.
std::atomic<spdlog::logger*> logger = nullptr;
std::atomic<bool> logs_json = false;

spdlog::level::level_enum ToSpdlog(Level level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  return kLevels[static_cast<size_t>(level)];
}

}  // namespace

void Start(Level lowest, Format format) {
  logs_json = format == Format::kJson;
  auto* started = new spdlog::logger("muster", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  started->set_pattern(logs_json ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":"%v"})"
                                 : "%Y-%m-%dT%H:%M:%S.%eZ %l %v",
                       spdlog::pattern_time_type::utc);
  started->set_level(ToSpdlog(lowest));
  logger = started;
}

bool IsJson() { return logs_json; }

bool Wants(Level level) {
  const spdlog::logger* to = logger;
  return to != nullptr && to->should_log(ToSpdlog(level));
}

void Write(Level level, std::string_view text) {
  if (!Wants(level)) return;
  std::string line = Printable(text);
  if (logs_json) absl::StrReplaceAll({{"\\", "\\\\"}, {"\"", "\\\""}}, &line);
  logger.load()->log(ToSpdlog(level), spdlog::string_view_t(line));
}

}  // namespace muster::log
