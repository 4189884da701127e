// The environment of a process that is yet to start.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/keeper/protocol.h"

namespace muster::keeper {

class Environment {
 public:
  using Variables = std::map<std::string, std::string, std::less<>>;

  static Environment OfThisProcess();

  void Apply(const EnvironmentEdit& edit);
  void Apply(std::span<const EnvironmentEdit> edits);

  // Null if it is not set.
  const std::string* Find(std::string_view name) const;
  // Empty if it is not set.
  std::string Get(std::string_view name) const;
  const Variables& all() const { return variables_; }

  // As NAME=VALUE.
  std::vector<std::string> Entries() const;

 private:
  Variables variables_;
};

}  // namespace muster::keeper
