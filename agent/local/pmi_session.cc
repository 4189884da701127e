#include "agent/local/pmi_session.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>

#include "common/text.h"

namespace muster::agent {
namespace {

// A spawn's arguments are the only long thing that a client sends.
constexpr size_t kMaxRequestBytes = 128 << 10;

// MPICH 4 rejects a word without '=', so a reason is one word.
std::string Failure(std::string_view reply, std::string_view reason) {
  constexpr size_t kMaxReasonBytes = 400;
  std::string word(reason.substr(0, kMaxReasonBytes));
  std::ranges::replace_if(
      word, [](unsigned char c) { return c <= ' '; }, '_');
  return Cat("cmd=", reply, " rc=1 msg=", word);
}

}  // namespace

PmiSession::PmiSession(Scheduler& scheduler, Exchange& exchange, JobHost& host, Rank rank,
                       Answer answer)
    : scheduler_(scheduler),
      exchange_(exchange),
      host_(host),
      rank_(rank),
      client_(exchange.waits().NewClient()),
      answer_(std::move(answer)) {}

void PmiSession::Receive(uint64_t offset, std::string_view bytes) {
  if (unanswered_.empty()) answered_ = offset;  // An earlier agent may have begun this session.
  unanswered_.append(bytes);
  ServeRequests();
}

void PmiSession::ServeRequests() {
  while (serving_bytes_ == 0) {
    const std::optional<pmi::Request> request = pmi::Parse(unanswered_);
    if (!request) break;
    serving_bytes_ = request->length;
    if (const Reply reply = Serve(*request)) Finish(*reply);
  }
  if (serving_bytes_ == 0 && unanswered_.size() > kMaxRequestBytes) {
    host_.Fail(rank_, absl::InvalidArgumentError(
                          Cat("it sent a PMI request of more than ", kMaxRequestBytes, " bytes")));
  }
}

void PmiSession::Finish(const std::string& reply) {
  unanswered_.erase(0, serving_bytes_);
  answered_ += std::exchange(serving_bytes_, 0);
  answer_(answered_, reply.empty() ? reply : reply + "\n");
}

void PmiSession::FinishLater(const std::string& reply) {
  Finish(reply);
  if (!unanswered_.empty())
    resume_ = scheduler_.After(absl::ZeroDuration(), [this] { ServeRequests(); });
}

PmiSession::Reply PmiSession::Serve(const pmi::Request& request) {
  struct Command {
    std::string_view name;
    Reply (PmiSession::*serve)(const pmi::Request&);
  };
  static constexpr std::array kCommands = {
      Command{"get", &PmiSession::Get},
      Command{"put", &PmiSession::Put},
      Command{"barrier_in", &PmiSession::Barrier},
      Command{"init", &PmiSession::Init},
      Command{"finalize", &PmiSession::Finalize},
      Command{"abort", &PmiSession::Abort},
      Command{"get_maxes", &PmiSession::GetMaxes},
      Command{"get_appnum", &PmiSession::GetAppnum},
      Command{"get_my_kvsname", &PmiSession::GetKvsname},
      Command{"get_universe_size", &PmiSession::GetUniverseSize},
      Command{"publish_name", &PmiSession::Publish},
      Command{"lookup_name", &PmiSession::Lookup},
      Command{"unpublish_name", &PmiSession::Unpublish},
      Command{"spawn", &PmiSession::Spawn},
  };
  const auto* command = std::ranges::find(kCommands, request.command, &Command::name);
  if (command == kCommands.end()) return Failure("error", "unknown_command");
  return (this->*command->serve)(request);
}

PmiSession::Reply PmiSession::Init(const pmi::Request& request) {
  const bool understood = request["pmi_version"] == "1";
  const std::string reply =
      Cat("cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=", understood ? 0 : 1);
  if (understood) host_.NoteInit(rank_, Protocol::kPmi);
  if (!host_.held_in_init()) return reply;
  host_.AwaitRelease(exchange_.waits().Open(
      client_, std::nullopt,
      [this, reply](const absl::Status& /*released*/) { FinishLater(reply); }));
  return std::nullopt;
}

PmiSession::Reply PmiSession::Finalize(const pmi::Request& /*request*/) {
  exchange_.NoteFinalize(job(), rank_, Protocol::kPmi);
  return "cmd=finalize_ack rc=0";
}

// There is no reply: the client waits to be killed.
PmiSession::Reply PmiSession::Abort(const pmi::Request& request) {
  int status = 0;
  if (!absl::SimpleAtoi(std::string(request["exitcode"]), &status)) status = 1;
  // MPICH 5 always says "abort", and has printed its real message itself.
  host_.Abort(rank_, status, request["message"] == "abort" ? "" : request["message"]);
  return "";
}

PmiSession::Reply PmiSession::GetMaxes(const pmi::Request& /*request*/) {
  return Cat("cmd=maxes rc=0 kvsname_max=", pmi::kMaxNameBytes, " keylen_max=", pmi::kMaxKeyBytes,
             " vallen_max=", pmi::kMaxValueBytes);
}

PmiSession::Reply PmiSession::GetAppnum(const pmi::Request& /*request*/) {
  return Cat("cmd=appnum rc=0 appnum=", job().info().AppIndexOf(rank_));
}

PmiSession::Reply PmiSession::GetKvsname(const pmi::Request& /*request*/) {
  return Cat("cmd=my_kvsname rc=0 kvsname=", job().nspace());
}

PmiSession::Reply PmiSession::GetUniverseSize(const pmi::Request& /*request*/) {
  return Cat("cmd=universe_size rc=0 size=", job().info().universe_size);
}

PmiSession::Reply PmiSession::Put(const pmi::Request& request) {
  const local::Entry entry{Scope::kShared, request["key"], request["value"]};
  if (request["kvsname"] != job().nspace()) return Failure("put_result", "unknown_kvsname");
  if (entry.key.empty() || entry.key.size() > pmi::kMaxKeyBytes)
    return Failure("put_result", "bad_key");
  if (entry.value.size() > pmi::kMaxValueBytes) return Failure("put_result", "value_too_long");
  if (!exchange_.Commit(job(), rank_, {&entry, 1}).ok()) return Failure("put_result", "no_room");
  return "cmd=put_result rc=0";
}

std::optional<std::string> PmiSession::ValueOf(std::string_view key) const {
  if (key == "PMI_process_mapping") return pmi::ProcessMapping(job().info().map);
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

PmiSession::Reply PmiSession::Get(const pmi::Request& request) {
  if (request["kvsname"] != job().nspace()) return Failure("get_result", "unknown_kvsname");
  const std::optional<std::string> value = ValueOf(request["key"]);
  return value ? Cat("cmd=get_result rc=0 value=", *value) : Failure("get_result", "key_not_found");
}

PmiSession::Reply PmiSession::Barrier(const pmi::Request& /*request*/) {
  std::shared_ptr<Waiter> waiter =
      exchange_.waits().Open(client_, std::nullopt, [this](const absl::Status& status) {
        // MPICH takes any reply to a barrier for success.
        if (!status.ok()) return host_.Fail(rank_, status);
        FinishLater("cmd=barrier_out rc=0");
      });
  if (!waiter) return std::nullopt;
  exchange_.fences().Enter(host_.data(), rank_, {{job().nspace(), kAllRanks}},
                           {.id = answered_ + serving_bytes_,
                            .protocol = Protocol::kPmi,
                            .collect = Collect::kAlways,
                            .waiter = std::move(waiter)});
  return std::nullopt;
}

PmiSession::Reply PmiSession::Ask(const std::string& reply, wire::AskRequest request) {
  const std::shared_ptr<Waiter> waiter =
      exchange_.waits().Open(client_, std::nullopt, [this, reply](const absl::Status& status) {
        if (!status.ok()) FinishLater(Failure(reply, Cat(status.message())));
      });
  const auto answer = [this, reply, waiter](const wire::AskResponse& response) {
    waiter->Answer(absl::OkStatus());
    if (response.entries().empty()) return FinishLater(Cat("cmd=", reply, " rc=0"));
    const std::string port = FromText(response.entries(0).value().text());
    const bool sayable = !port.empty() && port.size() < pmi::kMaxValueBytes &&
                         port.find_first_of(" \n") == std::string::npos;
    FinishLater(sayable ? Cat("cmd=", reply, " rc=0 port=", port)
                        : Failure(reply, "the value is not a port"));
  };
  host_.controller().Ask(job(), rank_, Cat("pmi", answered_), std::move(request), waiter, answer);
  return std::nullopt;
}

PmiSession::Reply PmiSession::Publish(const pmi::Request& request) {
  const local::Name name{std::string(request["service"]), /*is_text=*/true,
                         std::string(request["port"])};
  return Ask("publish_result", ToAsk(local::Publish{{name}}));
}

PmiSession::Reply PmiSession::Lookup(const pmi::Request& request) {
  return Ask("lookup_result", ToAsk(local::Lookup{{std::string(request["service"])}}));
}

PmiSession::Reply PmiSession::Unpublish(const pmi::Request& request) {
  return Ask("unpublish_result", ToAsk(local::Unpublish{{std::string(request["service"])}}));
}

// There is a block for each command, and one reply after the last.
PmiSession::Reply PmiSession::Spawn(const pmi::Request& request) {
  constexpr size_t kMaxBlocks = 1024;
  const JobInfo& info = job().info();
  spawn_.directory = info.apps[info.AppIndexOf(rank_)].working_directory;
  if (spawn_.apps.size() <= kMaxBlocks) pmi::AddSpawnBlock(request, spawn_);
  if (request["spawnssofar"] != request["totspawns"]) return "";
  absl::StatusOr<wire::AskRequest> ask = ToAsk(std::exchange(spawn_, {}), info.NodeNameOf(rank_));
  if (!ask.ok()) return Failure("spawn_result", Cat(ask.status().message()));
  for (wire::JobDatum& datum : *ask->mutable_spawn()->mutable_data()) datum.set_shared(true);
  return Ask("spawn_result", *std::move(ask));
}

}  // namespace muster::agent
