// Kinds of environment variables, told by their names.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

namespace muster::spec {

// A pattern that ends in '*' stands for all names that begin like it.
inline bool Matches(std::span<const std::string_view> patterns, std::string_view name) {
  return std::ranges::any_of(patterns, [&](std::string_view pattern) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1))
                                  : name == pattern;
  });
}

// These describe the caller's account and files, of which a container has its own.
inline constexpr auto kOfAccount =
    std::to_array<std::string_view>({"HOME", "SHELL", "USER", "LOGNAME", "XDG_*"});
inline constexpr auto kOfFileSystem = std::to_array<std::string_view>(
    {"PATH", "LD_*", "TMPDIR", "LANG", "LANGUAGE", "LC_*", "PYTHONPATH", "PYTHONHOME",
     "VIRTUAL_ENV", "CONDA_*", "OPAL_PREFIX"});

}  // namespace muster::spec
