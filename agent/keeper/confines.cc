#include "agent/cpu_quota.h"

#include <algorithm>
#include <sstream>

#include "common/base/posix.h"
#include "common/spec/words.h"

namespace muster::agent {
namespace {

uint32_t QuotaIn(const std::string& directory, bool version_2) {
  const auto read = [&](const char* name) { return ReadFile(directory + name).value_or(""); };
  std::string text = read(version_2 ? "/cpu.max" : "/cpu.cfs_quota_us");
  if (!version_2 && !text.empty() && text.front() != '-') text += read("/cpu.cfs_period_us");
  int64_t quota = 0;
  int64_t period = 0;
  std::istringstream(text) >> quota >> period;
  return quota > 0 && period > 0 ? (quota + period - 1) / period : 0;
}

}  // namespace

uint32_t CpuQuota(const std::string& root) {
  uint32_t lowest = 0;
  for (const std::string& line :
       spec::Split(ReadFile(root + "/proc/self/cgroup").value_or(""), '\n')) {
    const std::vector<std::string> fields = spec::Split(line, ':');
    if (fields.size() < 3) continue;
    const bool version_2 = fields[1].empty();
    if (!version_2 && std::ranges::count(spec::Items(fields[1]), "cpu") == 0) continue;
    // In a container the mount begins partway down, and the deeper paths are missing.
    for (std::string path = fields[2] == "/" ? "" : fields[2];; path.resize(path.rfind('/'))) {
      const uint32_t quota =
          QuotaIn(Cat(root, "/sys/fs/cgroup", version_2 ? "" : "/cpu", path), version_2);
      if (quota != 0 && (lowest == 0 || quota < lowest)) lowest = quota;
      if (path.find('/') == std::string::npos) break;
    }
  }
  return lowest;
}

}  // namespace muster::agent
