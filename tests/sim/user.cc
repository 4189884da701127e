#include "tests/sim/user.h"

#include "common/job_model.h"
#include "tests/sim/node.h"

namespace muster::sim {

// The messages of a stream are taken as one.
template <class Request, class Response>
void User::Persist(rpc::Method<Request, Response> method, const Request& request,
                   std::type_identity_t<std::function<void(const Response&)>> then) {
  ++calls_open_;
  const auto whole = std::make_shared<Response>();
  calls_.push_back(rpc::CallForStream(
      *network_.Dial(life_, kHead), method, request,
      [whole](Response& part) { whole->MergeFrom(part); },
      [=, this](const absl::Status& status) {
        if (absl::IsUnavailable(status) || absl::IsResourceExhausted(status) ||
            absl::IsAborted(status)) {
          return world_.Later(absl::Milliseconds(200), [=, this] {
            --calls_open_;
            Persist(method, request, then);
          });
        }
        --calls_open_;
        world_.Expect(status.ok(), method.path, " fails: ", status.message());
        if (status.ok()) then(*whole);
      }));
}

void User::Run(Program& program) {
  programs_.push_back(&program);
  v1::SpawnRequest spawn;
  spawn.set_request_id(program.name);
  spawn.mutable_spec()->set_recoverable(program.recoverable);
  *spawn.mutable_spec()->mutable_wait_for_nodes() = ToProto(absl::Hours(1));
  spawn.mutable_spec()->add_apps()->add_argv(program.name);
  spawn.mutable_spec()->mutable_apps(0)->set_count(program.size);
  Persist(rpc::kSpawn, spawn, [this, &program](const v1::SpawnResponse& spawned) {
    world_.Note(program.name, " is job ", spawned.job().id());
    v1::WaitRequest wait;
    wait.set_job_id(spawned.job().id());
    Persist(rpc::kWait, wait,
            [this, &program](const v1::WaitResponse& over) { CheckResult(program, over.job()); });
  });
}

void User::CheckResult(const Program& program, const v1::Job& job) {
  const v1::JobResult& result = job.result();
  world_.Note(program.name, " has finished with ", result.exit_status());
  const bool fails =
      program.victim && (!program.recoverable || program.victim_aborts || program.size == 1);
  const bool lost = nodes_may_be_lost_ && result.cause() == v1::JobResult::CAUSE_NODE_LOST;
  // The victim may have been lost before its time, or have been the last rank left.
  const bool either = nodes_may_be_lost_ && program.victim && program.recoverable &&
                      (result.exit_status() == 0 || result.exit_status() == kVictimStatus);
  world_.Expect(lost || either || result.exit_status() == (fails ? kVictimStatus : 0), program.name,
                " ends with ", result.exit_status(), ": ", result.message());
  v1::StreamOutputRequest logs;
  logs.set_job_id(job.id());
  logs.set_follow(true);
  Persist(rpc::kStreamOutput, logs, std::bind_front(&User::CheckOutput, this, std::cref(program)));
}

void User::CheckOutput(const Program& program, const v1::StreamOutputResponse& output) {
  std::map<Rank, uint32_t> lines;
  for (const v1::OutputChunk& chunk : output.chunks()) {
    world_.Expect(
        chunk.rank() == kWholeJob || chunk.data() == LineOf(chunk.rank(), lines[chunk.rank()]++),
        "a line of ", program.name, " is lost or repeated at ", Printable(chunk.data()));
  }
  for (const auto& [rank, printed] : program.lines_printed) {
    world_.Expect(lines[rank] == printed || nodes_may_be_lost_, "the last lines of rank ", rank,
                  " of ", program.name, " are lost");
  }
}

void User::PassToken(const std::string& key) {
  const auto publish = [key](const std::string& value) {
    v1::PublishRequest request;
    request.set_request_id(value);
    request.set_persistence(v1::PERSISTENCE_FIRST_READ);
    request.add_entries()->set_key(key);
    request.mutable_entries(0)->mutable_value()->set_text(value);
    return request;
  };
  Persist(rpc::kPublish, publish(key + "-first"), [](const auto& /*done*/) {});
  for (const char* reader : {"-a", "-b"}) {
    v1::LookupRequest lookup;
    lookup.set_request_id(key + reader);
    lookup.add_keys(key);
    lookup.set_wait(true);
    Persist(rpc::kLookup, lookup, [this, key, publish](const v1::LookupResponse& found) {
      const std::string& value = found.entries(0).value().text();
      world_.Expect(tokens_read_.insert(value).second, value, " is read twice");
      if (value == key + "-first")
        Persist(rpc::kPublish, publish(key + "-second"), [](const auto& /*done*/) {});
    });
  }
}

void User::CheckWhatRemains() {
  Persist(rpc::kListNodes, {}, [this](const v1::ListNodesResponse& list) {
    for (const v1::Node& node : list.nodes())
      world_.Expect(node.used_slots() == 0, node.name(), " has ", node.used_slots(),
                    " slots in use at the end");
  });
  for (const Program* program : programs_) {
    for (const std::string& name : program->names) {
      v1::LookupRequest lookup;
      lookup.add_keys(name);
      Persist(rpc::kLookup, lookup, [this, name](const v1::LookupResponse& found) {
        world_.Expect(found.entries(0).value().text() == name, name, " has changed");
      });
    }
  }
}

}  // namespace muster::sim
