#include "agent/local/pmi_commands.h"

#include <absl/strings/numbers.h>

#include <algorithm>

#include "agent/local/translation.h"
#include "common/base/mpi_libraries.h"
#include "common/spec/words.h"

namespace muster::agent {
namespace {

using Call = PmiCommands::Call;

constexpr std::string_view kNodeAttributePrefix = "muster.pmi.node.";
// As for a get of PMIx: it matters only to ranks that wait for each other.
constexpr absl::Duration kNodeAttributeTimeout = absl::Minutes(10);

const std::string& ServiceOf(const Call& call) {
  return call[call.request.version_2 ? "name" : "service"];
}

void AnswerWith(const Call& call, const std::optional<std::string>& value) {
  if (!call.request.version_2)
    return value ? call.Succeed({{"value", *value}}) : call.Fail("key_not_found");
  return value ? call.Succeed({{"found", "TRUE"}, {"value", *value}})
               : call.Succeed({{"found", "FALSE"}});
}

// Empty if the entry can be stored.
std::string_view FaultOf(const Call& call) {
  if (call["key"].empty() || call["key"].size() > pmi::kMaxKeyBytes) return "bad_key";
  return call["value"].size() > pmi::kMaxValueBytes ? "value_too_long" : "";
}

}  // namespace

void PmiCommands::Serve(Call call) {
  struct Command {
    std::string_view of_version_1;
    std::string_view reply;
    std::string_view of_version_2;
    void (PmiCommands::*serve)(const Call&);
  };
  static constexpr std::array kCommands = {
      Command{"get", "get_result", "kvs-get", &PmiCommands::Get},
      Command{"put", "put_result", "kvs-put", &PmiCommands::Put},
      Command{"barrier_in", "barrier_out", "kvs-fence", &PmiCommands::Barrier},
      Command{"init", "response_to_init", "", &PmiCommands::Init},
      Command{"finalize", "finalize_ack", "finalize", &PmiCommands::Finalize},
      Command{"abort", "", "abort", &PmiCommands::Abort},
      Command{"get_maxes", "maxes", "", &PmiCommands::Describe},
      Command{"get_appnum", "appnum", "", &PmiCommands::Describe},
      Command{"get_my_kvsname", "my_kvsname", "job-getid", &PmiCommands::Describe},
      Command{"get_universe_size", "universe_size", "", &PmiCommands::Describe},
      Command{"publish_name", "publish_result", "name-publish", &PmiCommands::Publish},
      Command{"lookup_name", "lookup_result", "name-lookup", &PmiCommands::Lookup},
      Command{"unpublish_name", "unpublish_result", "name-unpublish", &PmiCommands::Unpublish},
      Command{"spawn", "spawn_result", "spawn", &PmiCommands::Spawn},
      Command{"", "", "fullinit", &PmiCommands::FullInit},
      Command{"", "", "info-getjobattr", &PmiCommands::GetJobAttribute},
      Command{"", "", "info-putnodeattr", &PmiCommands::PutNodeAttribute},
      Command{"", "", "info-getnodeattr", &PmiCommands::GetNodeAttribute},
  };
  const auto* command =
      std::ranges::find(kCommands, call.request.command,
                        call.request.version_2 ? &Command::of_version_2 : &Command::of_version_1);
  const bool known = command != kCommands.end() && !call.request.command.empty();
  call.reply_name = known ? command->reply : "error";
  return known ? (this->*command->serve)(call) : call.Fail("unknown_command");
}

// Subversion 2 offers barriers over groups.
void PmiCommands::Init(const Call& call) {
  const std::string& version = call["pmi_version"];
  if (version != "1" && version != "2") return call.Fail("unknown_version");
  host_.NoteInit(rank_, Protocol::kPmi);
  host_.AwaitResume(exchange_.waits().Open(
      client_, std::nullopt, [call, version](const absl::Status& /*released*/) {
        call.Succeed({{"pmi_version", version}, {"pmi_subversion", version == "1" ? "2" : "0"}});
      }));
}

void PmiCommands::FullInit(const Call& call) {
  const JobInfo& info = job().info();
  pmi::Fields fields = {{"pmi-version", "2"},
                        {"pmi-subversion", "0"},
                        {"rank", Cat(rank_)},
                        {"size", Cat(info.size())},
                        {"appnum", Cat(info.AppIndexOf(rank_))},
                        {"debugged", "FALSE"},
                        {"pmiverbose", "FALSE"}};
  if (!info.parent_nspace.empty()) fields.emplace_back("spawner-jobid", info.parent_nspace);
  call.Succeed(fields);
}

void PmiCommands::Finalize(const Call& call) {
  exchange_.NoteFinalize(job(), rank_, Protocol::kPmi);
  call.Succeed();
}

// There is no reply: the client waits to be killed.
void PmiCommands::Abort(const Call& call) {
  int status = 0;
  if (!absl::SimpleAtoi(call["exitcode"], &status)) status = 1;
  const bool is_empty = call["message"] == mpi::kMpich.empty_abort_message;
  host_.Abort(rank_, status, is_empty ? "" : call["message"] + call["msg"]);
  call.reply("");
}

void PmiCommands::Describe(const Call& call) {
  const JobInfo& info = job().info();
  if (call.reply_name == "appnum") return call.Succeed({{"appnum", Cat(info.AppIndexOf(rank_))}});
  if (call.reply_name == "universe_size") return call.Succeed({{"size", Cat(info.universe_size)}});
  if (call.reply_name == "my_kvsname")
    return call.Succeed({{call.request.version_2 ? "jobid" : "kvsname", info.nspace}});
  call.Succeed({{"kvsname_max", Cat(pmi::kMaxNameBytes)},
                {"keylen_max", Cat(pmi::kMaxKeyBytes)},
                {"vallen_max", Cat(pmi::kMaxValueBytes)}});
}

void PmiCommands::Put(const Call& call) {
  const local::Entry entry{Scope::kShared, call["key"], call["value"]};
  if (!call.request.version_2 && call["kvsname"] != job().nspace())
    return call.Fail("unknown_kvsname");
  if (!FaultOf(call).empty()) return call.Fail(FaultOf(call));
  return exchange_.Commit(job(), rank_, {&entry, 1}).ok() ? call.Succeed() : call.Fail("no_room");
}

std::optional<std::string> PmiCommands::ValueOf(const std::string& key) const {
  if (key == "PMI_process_mapping") return pmi::ProcessMapping(job().info().map);
  if (key == "PMI_dead_processes" && !host_.dead().empty()) {
    std::string list;  // Not every reader in MPICH takes ranges.
    host_.dead().ForEach([&](Rank rank) { list += Cat(list.empty() ? "" : ",", rank); });
    return list.size() < pmi::kMaxValueBytes ? list : host_.dead().ToString();
  }
  if (key == "PMI_hwloc_xmlfile") {
    // Without the file a rank finds the topology itself, which beats a reply that it cannot parse.
    std::string path = host_.TopologyPath();
    const bool sayable =
        path.size() < pmi::kMaxValueBytes && path.find_first_of(" \n\\") == std::string::npos;
    return sayable ? std::optional(std::move(path)) : std::nullopt;
  }
  const segment::Record* record = job().segment().Find({Scope::kShared, kAnyRank, key});
  return record == nullptr ? std::nullopt : std::optional<std::string>(record->value());
}

void PmiCommands::Get(const Call& call) {
  const std::string& space = call[call.request.version_2 ? "jobid" : "kvsname"];
  if (space != job().nspace() && !(call.request.version_2 && space.empty()))
    return call.Fail("unknown_kvsname");
  AnswerWith(call, ValueOf(call["key"]));
}

void PmiCommands::GetJobAttribute(const Call& call) {
  if (call["key"] == "universeSize") return AnswerWith(call, Cat(job().info().universe_size));
  AnswerWith(call, call["key"].starts_with("PMI_") ? ValueOf(call["key"]) : std::nullopt);
}

std::optional<std::string> PmiCommands::NodeAttribute(const std::string& key) const {
  const segment::Record* record =
      job().segment().Find({Scope::kAgent, kWholeJob, Cat(kNodeAttributePrefix, key)});
  return record == nullptr ? std::nullopt : std::optional<std::string>(record->value());
}

void PmiCommands::PutNodeAttribute(const Call& call) {
  if (!FaultOf(call).empty()) return call.Fail(FaultOf(call));
  if (!job()
           .segment()
           .Append(Scope::kAgent, kWholeJob, Cat(kNodeAttributePrefix, call["key"]), call["value"])
           .ok())
    return call.Fail("no_room");
  call.Succeed();
  host_.node_attribute_put().Notify();
}

void PmiCommands::GetNodeAttribute(const Call& call) {
  const std::string& key = call["key"];
  if (NodeAttribute(key) || spec::Lower(call["wait"]) != "true")
    return AnswerWith(call, NodeAttribute(key));
  const Subscription shown = host_.activity().Begin(
      rank_, {v1::Finding::KIND_IN_GET, "get",
              Cat("for the node attribute '", key.substr(0, pmi::kMaxKeyBytes), "'")});
  const auto watch = std::make_shared<Subscription>();
  const std::shared_ptr<Waiter> waiter = exchange_.waits().Open(
      client_, kNodeAttributeTimeout, [this, call, shown, watch](const absl::Status& /*status*/) {
        AnswerWith(call, NodeAttribute(call["key"]));
      });
  if (!waiter) return;
  *watch = host_.node_attribute_put().Add([this, key, raw = waiter.get()] {
    if (NodeAttribute(key)) raw->Answer(absl::OkStatus());
  });
}

std::optional<RankSet> PmiCommands::GroupOf(const std::string& name) const {
  if (name == "NODE") return job().here();
  absl::StatusOr<RankSet> ranks = spec::ReadNumbers(
      name.empty() || name == "WORLD" ? Cat("0-", job().info().size() - 1) : name);
  return ranks.ok() ? std::optional(*std::move(ranks)) : std::nullopt;
}

// A group is written RANKS:TAG.
void PmiCommands::Barrier(const Call& call) {
  const std::vector<std::string> group = spec::Split(call["group"], ':');
  const std::string tag = group.size() > 1 ? group.back() : "0";
  const std::optional<RankSet> ranks = GroupOf(group.front());
  if (!ranks)
    return host_.Fail(
        rank_, spec::Invalid("it sent a barrier for the malformed group '", call["group"], "'"));
  std::vector<local::Members> members;
  for (const RankRange& range : ranks->ranges()) members.push_back({job().nspace(), range});

  const Subscription shown =
      host_.activity().Begin(rank_, Activity::InFence(job().info(), members));
  std::shared_ptr<Waiter> waiter = exchange_.waits().Open(
      client_, std::nullopt, [this, call, tag, shown](const absl::Status& status) {
        // MPICH takes any reply to a barrier for success.
        if (!status.ok()) return host_.Fail(rank_, status);
        call.Succeed(call.request.version_2 ? pmi::Fields() : pmi::Fields{{"tag", tag}});
      });
  if (!waiter) return;
  exchange_.fences().Enter(
      host_.data(), rank_, std::move(members),
      {call.id, Protocol::kPmi, Collect::kAlways, std::move(waiter), group.size() > 1 ? tag : ""});
}

void PmiCommands::Ask(const Call& call, wire::AskRequest request) {
  const Subscription shown = host_.activity().Begin(rank_, Activity::InCall(request));
  const std::shared_ptr<Waiter> waiter =
      exchange_.waits().Open(client_, std::nullopt, [call, shown](const absl::Status& status) {
        if (!status.ok()) call.Fail(Cat(status.message()));
      });
  const auto answer = [call, waiter](const wire::AskResponse& response) {
    waiter->Answer(absl::OkStatus());
    if (response.entries().empty())
      return call.Succeed(call.request.version_2 && !response.text().empty()
                              ? pmi::Fields{{"jobid", response.text()}}
                              : pmi::Fields());
    const std::string port = FromText(response.entries(0).value().text());
    if (port.empty() || port.size() >= pmi::kMaxValueBytes ||
        port.find_first_of(call.request.version_2 ? "\n" : " \n") != std::string::npos) {
      return call.Fail("the value is not a port");
    }
    // Slurm's client and MPICH's read it from different fields.
    call.Succeed(call.request.version_2
                     ? pmi::Fields{{"found", "TRUE"}, {"port", port}, {"value", port}}
                     : pmi::Fields{{"port", port}});
  };
  host_.controller().Ask(job(), rank_, Cat("pmi", call.id), std::move(request), waiter, answer);
}

void PmiCommands::Publish(const Call& call) {
  const local::Name name{ServiceOf(call), /*is_text=*/true, call["port"]};
  Ask(call, ToAsk(local::Publish{{name}}));
}

void PmiCommands::Lookup(const Call& call) { Ask(call, ToAsk(local::Lookup{{ServiceOf(call)}})); }
void PmiCommands::Unpublish(const Call& call) {
  Ask(call, ToAsk(local::Unpublish{{ServiceOf(call)}}));
}

// PMI-1 has a block for each command, and one reply after the last.
void PmiCommands::Spawn(const Call& call) {
  constexpr size_t kMaxSpawnBytes = 1 << 20;
  const JobInfo& info = job().info();
  spawn_.directory = info.apps[info.AppIndexOf(rank_)].working_directory;
  spawn_bytes_ += call.request.length;
  if (spawn_bytes_ <= kMaxSpawnBytes) pmi::AddToSpawn(call.request, spawn_);
  if (call["spawnssofar"] != call["totspawns"]) return call.reply("");
  const local::Spawn spawn = std::exchange(spawn_, {});
  if (std::exchange(spawn_bytes_, 0) > kMaxSpawnBytes)
    return call.Fail(Cat("the spawn is longer than ", kMaxSpawnBytes, " bytes"));
  absl::StatusOr<wire::AskRequest> ask = ToAsk(spawn, info.NodeNameOf(rank_));
  if (!ask.ok()) return call.Fail(Cat(ask.status().message()));
  for (wire::JobDatum& datum : *ask->mutable_spawn()->mutable_data()) datum.set_shared(true);
  ask->mutable_spawn()->set_remark_on_failure(true);
  Ask(call, *std::move(ask));
}

}  // namespace muster::agent
