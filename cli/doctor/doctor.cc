// `muster doctor`. It reaches each host as a job would, because it runs one there.

#include <absl/time/clock.h>

#include <atomic>
#include <filesystem>
#include <thread>

#include "cli/client/client.h"
#include "cli/commands/commands.h"
#include "cli/dialects/arguments.h"
#include "cli/dialects/line.h"
#include "cli/doctor/findings.h"
#include "cli/doctor/trial.h"
#include "cli/remote/allocation.h"
#include "cli/remote/host_lists.h"
#include "cli/remote/remote_start.h"
#include "common/base/codec.h"
#include "common/check.h"
#include "common/program/report.h"
#include "common/rpc/public_methods.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kUsage = R"(Say whether a job will work, and what to do if it will not
Usage: muster doctor [OPTIONS] [PROGRAM [ARG...]]

It takes the options of 'muster run', and does not run the program.

Options:
  -H HOST,...                 Examine these hosts (default: those that a job would use)
  --hostfile FILE             Or those of a file
  --launch-timeout SECONDS    Time for each host to answer (default: 30)
)";
// Stands for the program on a line that has none.
constexpr const char* kNoProgram = "(no program)";
// Below the 10 logins at which sshd begins to drop some, in case the hosts share a jump host.
constexpr size_t kVisitsAtOnce = 8;

// Those that say how hosts are reached, and what ranks find in their environment.
Words OptionsToKeep(const Line& line) {
  Words kept;
  for (const GivenOption& given : line.front().options) {
    if (given.is("insecure no-service")) kept.push_back(given.spelling);
    if (given.is("x path prefix controller certs launch-agent launch-timeout launcher"))
      kept.insert(kept.end(), {given.spelling, given.value()});
    if (given.is("genv env") || (given.is("mca prtemca") && given.value().starts_with("plm_")))
      kept.insert(kept.end(), {given.spelling, given.value(), given.values[1]});
  }
  return kept;
}

// None stands for this host.
absl::StatusOr<std::vector<v1::Host>> HostsOfJob(const RunArguments& arguments) {
  std::vector<v1::Host> hosts = MergeHosts(HostsNamedIn(arguments.spec));
  if (!hosts.empty()) return hosts;
  const absl::StatusOr<std::unique_ptr<Client>> client = Client::Connect(arguments.connection);
  if (absl::IsFailedPrecondition(client.status())) {
    const absl::StatusOr<std::optional<Allocation>> allocation = FindAllocation();
    if (!allocation.ok()) return allocation.status();
    return *allocation ? MergeHosts((*allocation)->hosts) : hosts;
  }
  if (!client.ok()) return client.status();
  // If the controller does not answer, the visit says so.
  const auto nodes =
      (*client)->CallForAllPages(rpc::kListNodes, {}).value_or(v1::ListNodesResponse());
  for (const v1::Node& node : nodes.nodes()) hosts.emplace_back().set_name(node.name());
  return hosts;
}

class Examination {
 public:
  Examination(const RunArguments& arguments, Words options)
      : options_(std::move(options)), patience_(arguments.ssh.timeout + absl::Seconds(5)) {
    const v1::App& app = arguments.spec.apps(0);
    const bool is_brought = app.among_files();
    patient_.directory = is_brought ? "/" : FromText(app.working_directory());
    command_ = {RemoteProgram(), "examine-host", "--", patient_.directory};
    if (app.argv(0) == kNoProgram || is_brought) return;
    patient_.program = FromText(app.argv(0));
    for (const std::string& word : app.argv()) command_.push_back(FromText(word));
  }

  // Prints all, and returns whether there is no problem.
  absl::StatusOr<bool> Run(const std::vector<v1::Host>& hosts) const {
    std::vector<Visit> visits(std::max<size_t>(hosts.size(), 1));
    std::atomic<size_t> next = 0;
    std::vector<std::jthread> visitors;
    while (visitors.size() < std::min(kVisitsAtOnce, visits.size())) {
      visitors.emplace_back([&] {
        for (size_t index = 0; (index = next++) < visits.size();)
          visits[index] = VisitHost(std::span(hosts).subspan(index, hosts.empty() ? 0 : 1));
      });
    }
    visitors.clear();

    std::string text;
    std::vector<v1::Host> reached;
    for (size_t index = 0; index < visits.size(); ++index) {
      text += DescribeVisit(visits[index], patient_) + "\n";
      if (visits[index].report && !hosts.empty()) reached.push_back(hosts[index]);
    }
    std::vector<Problem> problems = FindProblems(visits, patient_);
    if (const auto met = reached.size() < 2 ? ""
                                            : RunTrial(reached, options_,
                                                       {RemoteProgram(), "meet-hosts"}, patience_);
        !met.ok()) {
      problems.push_back({Cat("the hosts cannot reach each other: ", met.status().message()),
                          "Let them reach each other on all TCP ports, in the firewall of each."});
    }
    for (const Problem& problem : problems)
      text += Cat("Problem: ", Printable(problem.what), "\n  ", Printable(problem.remedy), "\n");
    MUSTER_RETURN_IF_ERROR(Print(problems.empty() ? text + "No problem was found.\n" : text));
    return problems.empty();
  }

 private:
  Visit VisitHost(std::span<const v1::Host> host) const {
    Visit visit{.host = host.empty() ? DefaultNodeName() : host[0].name(), .begun = absl::Now()};
    Words command = command_;
    if (host.empty() || IsOwnHost(host[0])) command.front() = OwnProgram();
    const absl::StatusOr<std::string> answer = RunTrial(host, options_, command, patience_);
    visit.ended = absl::Now();
    if (answer.ok()) visit.report = Decode<HostReport>(*answer);
    if (!visit.report)
      visit.failure = answer.ok() ? "its Muster gives an answer that this one cannot read"
                                  : Cat(answer.status().message());
    return visit;
  }

  const Words options_;
  const absl::Duration patience_;
  Patient patient_;
  Words command_;
};

absl::StatusOr<bool> Examine(Words words) {
  absl::StatusOr<Line> line = ReadLine(words);
  if (Cat(line.status().message()).starts_with(kNoProgramGiven)) {
    words.emplace_back(kNoProgram);
    line = ReadLine(words);
  }
  if (!line.ok()) return line.status();
  if (FindGiven(*line, "help version") != nullptr) {
    MUSTER_RETURN_IF_ERROR(Print(kUsage));
    return true;
  }
  std::error_code ignored;
  const absl::StatusOr<RunArguments> arguments =
      ParseRunArguments(words, std::filesystem::current_path(ignored), /*attached=*/true);
  if (!arguments.ok()) return arguments.status();
  if (arguments->spec.apps_size() > 1)
    return spec::Invalid("doctor examines one program at a time");
  const absl::StatusOr<std::vector<v1::Host>> hosts = HostsOfJob(*arguments);
  if (!hosts.ok()) return hosts.status();
  return Examination(*arguments, OptionsToKeep(*line)).Run(*hosts);
}

}  // namespace

int Doctor(std::span<const std::string> words) {
  const absl::StatusOr<bool> is_well = Examine({words.begin(), words.end()});
  return !is_well.ok() ? ExitStatusOf(is_well.status()) : *is_well ? 0 : 1;
}

}  // namespace muster::cli
