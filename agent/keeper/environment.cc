#include "agent/keeper/environment.h"

#include <unistd.h>

namespace muster::keeper {
namespace {

std::string Join(const std::string& left, const std::string& separator, const std::string& right) {
  return left.empty() || right.empty() ? left + right : left + separator + right;
}

}  // namespace

Environment Environment::OfThisProcess() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos) continue;
    environment.variables_.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

void Environment::Apply(const EnvironmentEdit& edit) {
  using Action = EnvironmentEdit::Action;
  switch (edit.action) {
    case Action::kSet: variables_[edit.name] = edit.value; break;
    case Action::kDefault: variables_.try_emplace(edit.name, edit.value); break;
    case Action::kUnset: variables_.erase(edit.name); break;
    case Action::kUnsetPrefix:
      std::erase_if(variables_,
                    [&](const auto& held) { return held.first.starts_with(edit.name); });
      break;
    case Action::kPrepend:
      variables_[edit.name] = Join(edit.value, edit.separator, variables_[edit.name]);
      break;
    case Action::kAppend:
      variables_[edit.name] = Join(variables_[edit.name], edit.separator, edit.value);
      break;
  }
}

void Environment::Apply(std::span<const EnvironmentEdit> edits) {
  for (const EnvironmentEdit& edit : edits) Apply(edit);
}

const std::string* Environment::Find(std::string_view name) const {
  const auto found = variables_.find(name);
  return found == variables_.end() ? nullptr : &found->second;
}

std::string Environment::Get(std::string_view name) const {
  const std::string* found = Find(name);
  return found == nullptr ? "" : *found;
}

std::vector<std::string> Environment::Entries() const {
  std::vector<std::string> entries;
  entries.reserve(variables_.size());
  for (const auto& [name, value] : variables_) entries.emplace_back(name).append("=").append(value);
  return entries;
}

}  // namespace muster::keeper
