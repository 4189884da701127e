// The names of things.
#pragma once

#include <cstdint>

namespace muster {

// Given out by the controller, from 1, and never reused.
enum class JobId : uint64_t {};

// A node's position in one job's list of nodes. Between jobs, a node is known by its name.
enum class NodeId : uint32_t {};

// A process's position in its job. It indexes tables and forms ranges, so it stays a number.
using Rank = uint32_t;

// Stands in for a rank where data belongs to the job as a whole.
inline constexpr Rank kWholeJob = UINT32_MAX - 1;
// Stands in for a rank where the owner of a key is not known.
inline constexpr Rank kAnyRank = UINT32_MAX;

constexpr uint64_t Number(JobId id) { return static_cast<uint64_t>(id); }
constexpr uint32_t Number(NodeId id) { return static_cast<uint32_t>(id); }

}  // namespace muster
