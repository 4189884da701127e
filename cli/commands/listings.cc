// The commands that show jobs and nodes, and the two that change a node.

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include "cli/client/client.h"
#include "cli/commands/commands.h"
#include "common/check.h"
#include "common/expiry.h"
#include "common/job_model.h"
#include "common/program/report.h"
#include "common/rpc/public_methods.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

// JOB_STATE_RUNNING becomes "running".
std::string Word(const std::string& enumerator) {
  return absl::AsciiStrToLower(enumerator.substr(enumerator.rfind('_') + 1));
}

std::string StateOf(const v1::Job& job) {
  return IsCancelled(job) ? "cancelled" : Word(v1::JobState_Name(job.state()));
}

// Running time, or for a job that has not started, time in the queue.
std::string Elapsed(const v1::Job& job) {
  const absl::Time from = FromProto(job.has_start_time() ? job.start_time() : job.create_time());
  const absl::Time to = job.has_finish_time() ? FromProto(job.finish_time()) : absl::Now();
  const int64_t seconds = std::max<int64_t>(0, absl::ToInt64Seconds(to - from));
  return absl::StrFormat("%d:%02d:%02d", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

std::string Command(const v1::Job& job) {
  const std::string command = absl::StrJoin(job.command(), " ");
  return job.name().empty() ? command : Cat(job.name(), ": ", command);
}

Rows JobRows(const v1::ListResponse& list) {
  Rows rows = {{"JOB", "USER", "STATE", "RANKS", "NODES", "TIME", "STATUS", "COMMAND"}};
  for (const v1::Job& job : list.jobs()) {
    rows.push_back({Cat(job.id()), job.user(), StateOf(job), Cat(job.size()),
                    Cat(job.placement_size()), Elapsed(job),
                    job.has_result() ? Cat(job.result().exit_status()) : "-", Command(job)});
  }
  return rows;
}

Rows DetailRows(const v1::Job& job) {
  Rows rows = {{"job", Cat(job.id())},  {"user", job.user()},   {"command", Command(job)},
               {"state", StateOf(job)}, {"time", Elapsed(job)}, {"ranks", Cat(job.size())}};
  for (const v1::NodeRanks& ranks : job.placement())
    rows.push_back({"  on " + ranks.node(), ranks.ranks()});
  if (job.parent_id() != 0) rows.push_back({"parent", Cat(job.parent_id())});
  if (!job.connected_ids().empty())
    rows.push_back({"connected", absl::StrJoin(job.connected_ids(), ",")});
  if (!job.waiting_for().empty()) rows.push_back({"waiting", job.waiting_for()});
  if (job.has_result()) rows.push_back({"status", Cat(job.result().exit_status())});
  if (!job.result().message().empty()) rows.push_back({"cause", job.result().message()});
  return rows;
}

std::string InWords(const v1::RankEnding& ending) {
  if (ending.killed_after_grace()) return "killed after the grace";
  return ending.signal() == 0 ? Cat("exit ", ending.exit_status())
                              : DescribeSignal(ending.signal());
}

Rows ProcessRows(const v1::Job& job) {
  constexpr size_t kEndingColumn = 3;
  std::map<Rank, std::vector<std::string>> by_rank;
  for (const v1::NodeRanks& node : job.placement()) {
    if (node.pids().empty() && job.endings().empty()) continue;
    int index = 0;
    spec::ReadNumbers(node.ranks()).value_or(RankSet()).ForEach([&](Rank rank) {
      const int32_t pid = index < node.pids_size() ? node.pids(index++) : 0;
      by_rank[rank] = {Cat(rank), node.node(), pid == 0 ? "-" : Cat(pid), "-"};
    });
  }
  for (const v1::RankEnding& ending : job.endings()) {
    spec::ReadNumbers(ending.ranks()).value_or(RankSet()).ForEach([&](Rank rank) {
      if (by_rank.contains(rank)) by_rank[rank][kEndingColumn] = InWords(ending);
    });
  }
  Rows rows = {{"", "", "", ""}, {"RANK", "NODE", "PID", "ENDING"}};
  for (auto& [rank, row] : by_rank) rows.push_back(std::move(row));
  return rows;
}

Rows NodeRows(const v1::ListNodesResponse& list) {
  Rows rows = {{"NODE", "STATE", "SLOTS", "USED", "CORES", "ADDRESS"}};
  for (const v1::Node& node : list.nodes()) {
    rows.push_back({node.name(),
                    Word(v1::NodeState_Name(node.state())) + (node.drained() ? ",drained" : ""),
                    Cat(node.slots()), Cat(node.used_slots()), Cat(node.cores()), node.address()});
    if (node.drain_reason().empty()) continue;
    rows.back().push_back(node.drain_reason());
    if (rows.front().size() < rows.back().size()) rows.front().emplace_back("REASON");
  }
  return rows;
}

void WarnOfExpiry(const std::string& whose, std::optional<absl::Time> expiry) {
  if (const auto warning = ExpiryWarning(expiry.value_or(absl::InfiniteFuture()), absl::Now()))
    Remark(Cat(whose, " ", *warning));
}

// A pool's nodes share a certificate, and one line does for them all.
void WarnOfExpiries(const v1::ListNodesResponse& list, const transport::Transport* transport) {
  if (transport != nullptr) {
    WarnOfExpiry("your certificate", transport->certificate_expiry());
    WarnOfExpiry("the controller's certificate", transport->server_certificate_expiry());
  }
  std::map<absl::Time, std::vector<std::string>> holders;
  for (const v1::Node& node : list.nodes()) {
    if (node.has_certificate_expiry())
      holders[FromProto(node.certificate_expiry())].push_back(node.name());
  }
  for (const auto& [expiry, names] : holders) {
    const std::string others =
        names.size() > 1 ? Cat(" and of ", Count(names.size() - 1, "other")) : "";
    WarnOfExpiry(Cat("the certificate of node ", names[0], others), expiry);
  }
}

}  // namespace

absl::Status Ps(const ConnectionFlags& flags, const PsFlags& ps) {
  const auto client = Client::Connect(flags);
  if (!client.ok()) return client.status();
  if (ps.job_id) {
    const auto found = (*client)->CallAbout(rpc::kGet, *ps.job_id);
    if (!found.ok()) return found.status();
    if (ps.json) return PrintJson(found->job());
    MUSTER_RETURN_IF_ERROR(PrintTable(DetailRows(found->job())));
    const Rows processes = ProcessRows(found->job());
    return processes.size() > 2 ? PrintTable(processes) : absl::OkStatus();
  }
  v1::ListRequest request;
  request.set_include_finished(ps.all);
  const auto list = (*client)->CallForAllPages(rpc::kList, request);
  if (!list.ok()) return list.status();
  return ps.json ? PrintJson(*list) : PrintTable(JobRows(*list));
}

absl::Status Nodes(const ConnectionFlags& flags, bool json) {
  const auto client = Client::Connect(flags);
  if (!client.ok()) return client.status();
  const auto list = (*client)->CallForAllPages(rpc::kListNodes, {});
  if (!list.ok()) return list.status();
  WarnOfExpiries(*list, (*client)->transport());
  return json ? PrintJson(*list) : PrintTable(NodeRows(*list));
}

absl::Status SetDrained(const ConnectionFlags& flags, const std::string& node, bool drained) {
  const auto call = [&]<class Request, class Response>(rpc::Method<Request, Response> method) {
    Request request;
    request.set_name(ToText(node));
    return Client::CallOnce(flags, method, request).status();
  };
  return drained ? call(rpc::kDrain) : call(rpc::kResume);
}

}  // namespace muster::cli
