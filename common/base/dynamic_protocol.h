// The requests on the local socket that an agent passes on to the controller, and the events that
// come back. Actions, ranges and persistences have the numbers of their enums in protos/muster/v1.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "common/base/local_protocol.h"

namespace muster::local {

enum class EnvironmentAction : uint8_t {
  kSet = 1,
  kAdd = 2,
  kUnset = 3,
  kPrepend = 4,
  kAppend = 5
};
enum class Range : uint8_t {
  kSession = 1,
  kGlobal = 2,
  kTools = 3,
  kNode = 4,
  kJob = 5,
  kRank = 6
};
enum class Persistence : uint8_t {
  kJob = 0,
  kIndefinite = 1,
  kFirstRead = 2,
  kRank = 3,
  kApp = 4,
  kSession = 5
};

struct EnvironmentChange {
  EnvironmentAction action = EnvironmentAction::kSet;
  std::string name;
  std::string value;
  std::string separator;
  static auto Fields(auto& m) { return std::tie(m.action, m.name, m.value, m.separator); }
};

struct Datum {
  std::string key;
  std::string value;
  static auto Fields(auto& m) { return std::tie(m.key, m.value); }
};

struct File {
  std::string name;
  std::string bytes;
  bool executable = false;
  static auto Fields(auto& m) { return std::tie(m.name, m.bytes, m.executable); }
};

struct SpawnApp {
  std::vector<std::string> argv;
  uint32_t count = 0;
  std::vector<Datum> directives;  // As common/spec/builder.h takes them. They may be the job's too.
  std::vector<EnvironmentChange> environment;
  static auto Fields(auto& m) { return std::tie(m.argv, m.count, m.directives, m.environment); }
};

// Answered by the new job's namespace.
struct Spawn {
  static constexpr Type kType = Type::kSpawn;
  std::string directory;  // The requester's.
  std::vector<SpawnApp> apps;
  std::vector<EnvironmentChange> environment;
  std::vector<Datum> data;  // For the new job as a whole.
  std::vector<File> files;  // Those that the directives name, which the agent cannot read itself.
  bool notify = false;
  static auto Fields(auto& m) {
    return std::tie(m.directory, m.apps, m.environment, m.data, m.files, m.notify);
  }
};

// A fence that also connects or disconnects the jobs in it.
struct Connect {
  static constexpr Type kType = Type::kConnect;
  Fence fence;
  bool connected = true;
  static auto Fields(auto& m) { return std::tie(m.fence, m.connected); }
};

struct Name {
  std::string key;
  bool is_text = false;  // Otherwise the value is packed.
  std::string value;
  std::string nspace;  // Of the publisher, in an answer.
  Rank rank = 0;
  static auto Fields(auto& m) { return std::tie(m.key, m.is_text, m.value, m.nspace, m.rank); }
};

struct Publish {
  static constexpr Type kType = Type::kPublish;
  std::vector<Name> names;
  Range range = Range::kSession;
  Persistence persistence = Persistence::kJob;
  static auto Fields(auto& m) { return std::tie(m.names, m.range, m.persistence); }
};

// Answered by a vector of Name.
struct Lookup {
  static constexpr Type kType = Type::kLookup;
  std::vector<std::string> keys;
  Range range = Range::kSession;
  bool wait = false;
  uint32_t wait_for = 0;
  uint32_t timeout_ms = 0;
  static auto Fields(auto& m) {
    return std::tie(m.keys, m.range, m.wait, m.wait_for, m.timeout_ms);
  }
};

struct Unpublish {
  static constexpr Type kType = Type::kUnpublish;
  std::vector<std::string> keys;
  Range range = Range::kSession;
  static auto Fields(auto& m) { return std::tie(m.keys, m.range); }
};

// From the agent, at any time and with no tag.
struct Event {
  static constexpr Type kType = Type::kEvent;
  int32_t code = 0;
  std::string nspace;  // Of the source.
  Rank rank = 0;
  uint32_t info_count = 0;
  std::string packed_info;
  bool source_ended = false;
  int32_t exit_status = 0;
  uint64_t id = 0;  // Unless it is 0, a second event with this id is the first one again.
  static auto Fields(auto& m) {
    return std::tie(m.code, m.nspace, m.rank, m.info_count, m.packed_info, m.source_ended,
                    m.exit_status, m.id);
  }
};

struct Notify {
  static constexpr Type kType = Type::kNotify;
  Event event;
  std::vector<Members> targets;  // None is all of the user's ranks.
  static auto Fields(auto& m) { return std::tie(m.event, m.targets); }
};

struct SignalRanks {
  static constexpr Type kType = Type::kSignalRanks;
  std::vector<Members> targets;
  int32_t signal = 0;
  static auto Fields(auto& m) { return std::tie(m.targets, m.signal); }
};

// Answered by the names of the nodes, with commas between.
struct Allocate {
  static constexpr Type kType = Type::kAllocate;
  uint32_t slots = 0;
  uint32_t nodes = 0;
  bool release = false;
  static auto Fields(auto& m) { return std::tie(m.slots, m.nodes, m.release); }
};

struct Listing {
  JobInfo job;
  std::vector<int32_t> pids;  // By rank. 0 for one that is not running.
  static auto Fields(auto& m) { return std::tie(m.job, m.pids); }
};

// Answered by a vector of Listing: the user's running jobs.
struct ListJobs {
  static constexpr Type kType = Type::kListJobs;
  static auto Fields(auto& /*m*/) { return std::tie(); }
};

}  // namespace muster::local
