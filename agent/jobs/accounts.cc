#include "agent/jobs/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>

#include "common/rpc/identity.h"
#include "common/text.h"

namespace muster::agent {
namespace {

std::vector<gid_t> GroupsOf(const passwd& user) {
  std::vector<gid_t> groups;
  int count = 16;
  do {
    groups.resize(count);
  } while (getgrouplist(user.pw_name, user.pw_gid, groups.data(), &count) < 0);
  groups.resize(count);
  return groups;
}

absl::StatusOr<uid_t> Impersonate(const std::string& name, bool allow_root, keeper::Launch& plan) {
  std::vector<char> strings(16 << 10);
  passwd user{};
  passwd* found = nullptr;
  getpwnam_r(name.c_str(), &user, strings.data(), strings.size(), &found);
  if (found == nullptr) return absl::PermissionDeniedError(Cat("there is no user '", name, "'"));
  if (user.pw_uid == 0) {
    if (allow_root) return 0;
    return absl::PermissionDeniedError("jobs of root need an agent that has --allow-root");
  }
  plan.account = {user.pw_uid, user.pw_gid, GroupsOf(user)};
  // In place of root's, and weaker than the caller's.
  plan.environment.insert(plan.environment.begin(), {{.name = "HOME", .value = user.pw_dir},
                                                     {.name = "USER", .value = name},
                                                     {.name = "LOGNAME", .value = name}});
  return user.pw_uid;
}

}  // namespace

absl::StatusOr<uid_t> AssignAccount(const wire::LaunchJob& launch, const AccountPolicy& policy,
                                    keeper::Launch& plan) {
  const std::string& user = launch.outline().user();
  if (launch.by_owner()) return geteuid();
  if (geteuid() == 0) return Impersonate(user, policy.allow_root, plan);
  const std::string own = rpc::Identity::Owner().name;
  const auto admits = [&](const std::string& guest) { return guest == user || guest == "*"; };
  if (user == own || std::ranges::any_of(policy.guests, admits)) return geteuid();
  return absl::PermissionDeniedError(
      Cat("the agent runs as '", own, "', and its --users does not name '", user, "'"));
}

}  // namespace muster::agent
