#include "common/rpc/identity.h"

#include <absl/strings/ascii.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/text.h"

namespace muster::rpc {

std::string_view RoleName(Role role) {
  constexpr std::array kNames = {"user", "admin", "agent", "controller", "owner"};
  return kNames[static_cast<size_t>(role)];
}

std::string ServerNameOf(Role role) { return Cat(RoleName(role), ".muster"); }

bool IsValidName(std::string_view name) {
  constexpr size_t kLongestDnsName = 253;
  return !name.empty() && name.size() <= kLongestDnsName && std::ranges::all_of(name, [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("._-@").find(c) != std::string_view::npos;
  });
}

std::optional<Identity> Identity::FromCommonName(std::string_view common_name) {
  const size_t colon = common_name.find(':');
  const bool named = colon != std::string_view::npos;
  const std::string_view name = named ? common_name.substr(colon + 1) : "";
  for (const Role role : {Role::kUser, Role::kAdmin, Role::kAgent, Role::kController}) {
    if (common_name.substr(0, colon) != RoleName(role)) continue;
    const bool needs_name = role == Role::kUser || role == Role::kAdmin;
    if (named ? IsValidName(name) : !needs_name) return Identity{role, std::string(name)};
  }
  return std::nullopt;
}

Identity Identity::Owner() {
  // Once, because a directory service may be slow, and callers are on a loop.
  static const std::string* const name = [] {
    std::array<char, 4096> strings{};
    passwd entry{};
    passwd* found = nullptr;
    getpwuid_r(geteuid(), &entry, strings.data(), strings.size(), &found);
    // A container may run under an id that has no name.
    return new std::string(found == nullptr ? Cat(geteuid()) : ToText(found->pw_name));
  }();
  return {Role::kOwner, *name};
}

std::string Identity::CommonName() const {
  return Cat(RoleName(role), name.empty() ? "" : ":", name);
}

bool Identity::Has(Role needed) const {
  return role == needed || role == Role::kOwner || (role == Role::kAdmin && needed == Role::kUser);
}

bool Identity::MayBeNode(std::string_view node) const {
  return role == Role::kOwner || (role == Role::kAgent && (name.empty() || name == node));
}

}  // namespace muster::rpc
