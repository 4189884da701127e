// What a rank knows of a job. Every fact about a single rank is derived from it on demand, so its
// size does not follow the job's.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "common/base/ids.h"
#include "common/base/name_list.h"
#include "common/base/rank_map.h"

namespace muster {

struct AppInfo {
  Rank first_rank = 0;
  uint32_t size = 0;
  std::vector<std::string> argv;
  std::string working_directory;
  std::string process_set;

  static auto Fields(auto& m) {
    return std::tie(m.first_rank, m.size, m.argv, m.working_directory, m.process_set);
  }
};

struct JobInfo {
  JobId id{};
  std::string nspace;  // The job's name in PMIx and PMI.
  uint32_t universe_size = 0;
  std::vector<AppInfo> apps;
  NameList nodes;  // Indexed by NodeId.
  RankMap map;
  bool oversubscribed = false;  // This node runs more ranks than it has cores.
  std::string parent_nspace;    // Empty unless a rank spawned the job.
  Rank parent_rank = 0;

  uint32_t size() const { return map.size(); }

  std::string NodeNameOf(Rank rank) const { return nodes[Number(map.NodeOf(rank))]; }

  // Empty if the job has no such node.
  RankSet RanksOn(std::string_view node_name) const {
    const std::optional<uint32_t> node = nodes.Find(node_name);
    return node ? map.RanksOn(NodeId{*node}) : RankSet();
  }

  uint32_t AppIndexOf(Rank rank) const {
    uint32_t index = 0;
    while (index + 1 < apps.size() && apps[index + 1].first_rank <= rank) ++index;
    return index;
  }

  static auto Fields(auto& m) {
    return std::tie(m.id, m.nspace, m.universe_size, m.apps, m.nodes, m.map, m.oversubscribed,
                    m.parent_nspace, m.parent_rank);
  }
};

// Keys in a job's segment whose values are plain text. The node's hwloc topology is the job's, and
// a rank has the other two if it is bound.
inline constexpr std::string_view kTopologyKey = "muster.topology";
inline constexpr std::string_view kLocalityKey = "muster.locality";
inline constexpr std::string_view kCpusetKey = "muster.cpuset";

}  // namespace muster
