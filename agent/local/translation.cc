#include "agent/local/translation.h"

#include <algorithm>

#include "agent/exchange/job_data.h"
#include "common/base/codec.h"
#include "common/base/mpi_libraries.h"
#include "common/spec/builder.h"
#include "common/text.h"

namespace muster::agent {
namespace {

template <class T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

void AddChanges(const std::vector<local::EnvironmentChange>& changes,
                Repeated<v1::EnvironmentDirective>& out) {
  for (const local::EnvironmentChange& change : changes) {
    if (change.name == mpi::kOpenMpiOversubscribed ||
        (change.name == mpi::kOpenMpiSharedMemoryDirectory &&
         change.value.starts_with("/dev/shm/muster-"))) {
      continue;
    }
    v1::EnvironmentDirective& directive = *out.Add();
    directive.set_action(static_cast<v1::EnvironmentDirective::Action>(change.action));
    directive.set_name(ToText(change.name));
    directive.set_value(ToText(change.value));
    directive.set_separator(ToText(change.separator));
  }
}

void AddMembers(const std::vector<local::Members>& members, Repeated<wire::Members>& out) {
  for (const local::Members& some : members) {
    wire::Members& added = *out.Add();
    added.set_nspace(ToText(some.nspace));
    added.set_begin(some.ranks.begin);
    added.set_end(some.ranks.end);
  }
}

template <class Request>
void SetKeys(const auto& asked, Request& request) {
  for (const std::string& key : asked.keys) request.add_keys(ToText(key));
  request.set_range(static_cast<v1::Range>(asked.range));
}

}  // namespace

absl::StatusOr<wire::AskRequest> ToAsk(const local::Spawn& spawn, const std::string& own_node) {
  const auto read_file = [&](const std::string& path) -> absl::StatusOr<spec::UserFile> {
    const auto file = std::ranges::find(spawn.files, path, &local::File::name);
    if (file == spawn.files.end())
      return absl::InvalidArgumentError(Cat("the request did not bring ", path));
    return spec::UserFile{path, file->bytes, file->executable};
  };
  spec::Builder builder({spawn.directory, own_node, read_file, /*is_rank=*/true});
  AddChanges(spawn.environment, *builder.spec().mutable_environment_directives());
  for (const local::SpawnApp& asked : spawn.apps) {
    v1::App& app = builder.AddApp();
    for (const std::string& word : asked.argv) app.add_argv(ToText(word));
    app.set_count(asked.count);
    AddChanges(asked.environment, *app.mutable_environment_directives());
    for (const auto& [name, value] : asked.directives) {
      const absl::Status status = builder.Apply(name, value);
      if (!status.ok()) return absl::InvalidArgumentError(Cat(name, ": ", status.message()));
    }
  }
  absl::StatusOr<v1::JobSpec> spec = builder.Finish();
  if (!spec.ok()) return spec.status();

  wire::AskRequest ask;
  ask.mutable_spawn()->set_notify_parent(spawn.notify);
  *ask.mutable_spawn()->mutable_spec() = *std::move(spec);
  for (const local::Datum& datum : spawn.data) {
    wire::JobDatum& added = *ask.mutable_spawn()->add_data();
    added.set_key(datum.key);
    added.set_value(datum.value);
  }
  return ask;
}

wire::AskRequest ToAsk(const local::Publish& publish) {
  wire::AskRequest ask;
  v1::PublishRequest& request = *ask.mutable_publish();
  request.set_range(static_cast<v1::Range>(publish.range));
  request.set_persistence(static_cast<v1::Persistence>(publish.persistence));
  for (const local::Name& name : publish.names) {
    v1::Entry& entry = *request.add_entries();
    entry.set_key(ToText(name.key));
    name.is_text ? entry.mutable_value()->set_text(ToText(name.value))
                 : entry.mutable_value()->set_pmix(name.value);
  }
  return ask;
}

wire::AskRequest ToAsk(const local::Lookup& lookup) {
  wire::AskRequest ask;
  v1::LookupRequest& request = *ask.mutable_lookup();
  SetKeys(lookup, request);
  request.set_wait(lookup.wait);
  request.set_wait_for(lookup.wait_for);
  *request.mutable_timeout() = ToProto(absl::Milliseconds(lookup.timeout_ms));
  return ask;
}

wire::AskRequest ToAsk(const local::Unpublish& unpublish) {
  wire::AskRequest ask;
  SetKeys(unpublish, *ask.mutable_unpublish());
  return ask;
}

wire::AskRequest ToAsk(const local::Notify& notify) {
  wire::AskRequest ask;
  wire::Event& event = *ask.mutable_notify();
  event.set_code(notify.event.code);
  event.mutable_source()->set_nspace(ToText(notify.event.nspace));
  event.mutable_source()->set_begin(notify.event.rank);
  event.set_info_count(notify.event.info_count);
  event.set_info(notify.event.packed_info);
  AddMembers(notify.targets, *event.mutable_targets());
  return ask;
}

wire::AskRequest ToAsk(const local::SignalRanks& signal) {
  wire::AskRequest ask;
  ask.mutable_signal()->set_signal(signal.signal);
  AddMembers(signal.targets, *ask.mutable_signal()->mutable_targets());
  return ask;
}

wire::AskRequest ToAsk(const local::Allocate& allocate) {
  wire::AskRequest ask;
  ask.mutable_allocate()->set_slots(allocate.slots);
  ask.mutable_allocate()->set_nodes(allocate.nodes);
  ask.mutable_allocate()->set_release(allocate.release);
  return ask;
}

wire::AskRequest ToAsk(const local::ListJobs& /*list*/) {
  wire::AskRequest ask;
  ask.mutable_list_jobs();
  return ask;
}

std::string PayloadOf(wire::AskRequest::KindCase kind, const wire::AskResponse& response) {
  if (kind == wire::AskRequest::kListJobs) {
    std::vector<local::Listing> jobs;
    for (const wire::AskResponse::Listing& job : response.jobs()) {
      jobs.push_back({InfoOf(job.outline()), {job.pids().begin(), job.pids().end()}});
    }
    return Encode(jobs);
  }
  if (kind != wire::AskRequest::kLookup) return response.text();
  std::vector<local::Name> names;
  for (const v1::Entry& entry : response.entries()) {
    const bool is_text = !entry.value().has_pmix();
    names.push_back({FromText(entry.key()), is_text,
                     is_text ? FromText(entry.value().text()) : entry.value().pmix(),
                     entry.nspace(), entry.rank()});
  }
  return Encode(names);
}

local::Event ToLocal(const wire::Event& event) {
  return {
      event.code(), FromText(event.source().nspace()), event.source().begin(), event.info_count(),
      event.info(), event.has_exit_status(),           event.exit_status(),    event.id()};
}

}  // namespace muster::agent
