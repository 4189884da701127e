#include "common/spec/gpu_visibility.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <vector>

#include "common/spec/words.h"

namespace muster {
namespace {

using Entries = std::optional<std::vector<std::string>>;

// A list ends at an entry such as -1.
Entries EntriesIn(const std::optional<std::string>& list) {
  if (!list) return std::nullopt;
  std::vector<std::string> entries = spec::Items(*list);
  entries.erase(
      std::ranges::find_if(entries, [](const std::string& each) { return each.starts_with('-'); }),
      entries.end());
  return entries;
}

Entries AmdEntries(const FindVariable& find) {
  Entries outer = EntriesIn(find(kAmdVariable));
  for (const char* variable : kHipVariables) {
    Entries inner = EntriesIn(find(variable));
    // Slurm sets all to the same list, and means it once.
    if (!inner || inner == outer) continue;
    for (std::string& entry : *inner) {
      size_t index = 0;
      if (outer && absl::SimpleAtoi(entry, &index))
        entry = index < outer->size() ? (*outer)[index] : "none";
    }
    return inner;
  }
  return outer;
}

// A UUID may be cut short, and "0.1" is a tile of Intel's device 0.
bool Names(const std::string& entry, const wire::Hardware::Gpu& gpu) {
  const std::string number = Cat(gpu.number());
  if (entry == gpu.name() || entry == number) return true;
  if (entry.starts_with(number + ".")) return gpu.name().empty();
  return entry.find('-') != std::string::npos && gpu.uuid().starts_with(entry);
}

}  // namespace

FindVariable VariablesOf(const v1::JobSpec& spec) {
  return [&spec](const char* name) {
    std::optional<std::string> value;
    if (const auto found = spec.environment().find(name); found != spec.environment().end())
      value = found->second;
    for (const v1::EnvironmentDirective& directive : spec.environment_directives()) {
      if (directive.name() != name) continue;
      const bool unsets = directive.action() == v1::EnvironmentDirective::ACTION_UNSET;
      value = unsets ? std::nullopt : std::optional(directive.value());
    }
    return value;
  };
}

std::optional<std::string> EntryFor(const wire::Hardware::Gpu& gpu, const FindVariable& find) {
  const Entries entries =
      gpu.variable() == kAmdVariable ? AmdEntries(find) : EntriesIn(find(gpu.variable().c_str()));
  if (!entries) return "";
  const auto entry =
      std::ranges::find_if(*entries, [&](const std::string& each) { return Names(each, gpu); });
  return entry == entries->end() ? std::nullopt : std::optional(*entry);
}

}  // namespace muster
