#include "cli/doctor/findings.h"

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "common/text.h"

namespace muster::cli {
namespace {

// File times and certificates go wrong beyond this.
constexpr absl::Duration kMaxSkew = absl::Seconds(5);
// A container has 64 MiB by default, which a few ranks of either MPI library fill.
constexpr uint64_t kMinSharedMemoryBytes = 256 << 20;

std::string InMebibytes(uint64_t bytes) {
  return bytes == kUnlimited ? "unlimited" : Cat(bytes >> 20, " MiB");
}

std::string ListOrNone(const std::vector<std::string>& items) {
  return items.empty() ? "none" : absl::StrJoin(items, ", ");
}

// The least by which the host's clock is ahead of ours.
absl::Duration SkewOf(const Visit& visit) {
  const absl::Time theirs = absl::FromUnixMillis(visit.report->unix_milliseconds);
  return absl::Trunc(theirs - std::min(std::max(theirs, visit.begun), visit.ended),
                     absl::Seconds(1));
}

std::string DescribeSkew(absl::Duration skew) {
  if (skew == absl::ZeroDuration()) return "agrees with this host's";
  return Cat(absl::FormatDuration(absl::AbsDuration(skew)),
             skew > absl::ZeroDuration() ? " ahead of" : " behind", " this host's");
}

std::string RemedyForFailure(const Visit& visit) {
  constexpr const char* kInstall =
      "Install Muster there at the same path as here, or set MUSTER_REMOTE_PROGRAM to its path "
      "there.";
  const std::string& host = visit.host;
  const std::array<std::pair<const char*, std::string>, 9> remedies = {{
      {"Permission denied (", Cat("Let ssh log in without asking: run 'ssh-copy-id ", host,
                                  "', or load your key with ssh-add.")},
      {"Host key verification", Cat("Run 'ssh ", host, "' once, and check the key that it shows.")},
      {"Could not resolve",
       "Check the spelling of the name, or add it to /etc/hosts or ~/.ssh/config."},
      {"cannot be reached from there",
       "Let the host reach this one on all TCP ports, in the firewall of each."},
      {"cannot reach the controller",
       "Start the controller, or give --no-service to run without it."},
      {"no node named", "Choose among the hosts that 'muster nodes' lists."},
      {"drained or away",
       Cat("See 'muster nodes'. Start the host's agent, or run 'muster resume ", host, "'.")},
      {"not found", kInstall},
      {"No such file", kInstall},
  }};
  const auto* found = std::ranges::find_if(
      remedies, [&](const auto& each) { return absl::StrContains(visit.failure, each.first); });
  return found != remedies.end()
             ? found->second
             : Cat("Check that the host is up, and that 'ssh ", host, " true' works.");
}

void AddProblemsOfHost(const Visit& visit, std::vector<Problem>& problems) {
  const HostReport& host = *visit.report;
  if (host.muster != MUSTER_VERSION) {
    problems.push_back({Cat("it has Muster ", host.muster, ", and this host has " MUSTER_VERSION),
                        "Install the same version on all hosts."});
  }
  if (absl::AbsDuration(SkewOf(visit)) > kMaxSkew)
    problems.push_back({Cat("its clock is ", DescribeSkew(SkewOf(visit))),
                        "Keep the clocks of all hosts right with NTP."});
  const auto is_active = [](const std::string& card) { return absl::StrContains(card, " ACTIVE"); };
  if (!host.rdma_cards.empty() && std::ranges::none_of(host.rdma_cards, is_active))
    problems.push_back({"no port of its RDMA cards is active",
                        "Check the cable and the subnet manager with ibstat."});
  if (!host.rdma_cards.empty() && host.locked_memory_bytes != kUnlimited) {
    problems.push_back({Cat("ranks may lock only ", InMebibytes(host.locked_memory_bytes),
                            " of memory, and RDMA cards need more"),
                        "Set memlock to unlimited in /etc/security/limits.conf, and "
                        "LimitMEMLOCK=infinity for the service that starts ranks."});
  }
  // As a shepherd needs them for a rank on each core.
  if (const uint64_t needed = 3 * uint64_t{host.cores} + 64; host.open_files < needed) {
    problems.push_back(
        {Cat("a process may open only ", host.open_files, " files"),
         Cat("Raise the hard limit nofile to ", needed, " or more in /etc/security/limits.conf.")});
  }
  if (host.shared_memory_bytes < kMinSharedMemoryBytes) {
    problems.push_back({Cat("/dev/shm has only ", InMebibytes(host.shared_memory_bytes),
                            " free, so ranks may die of SIGBUS"),
                        "Clear or enlarge it. A container needs an option such as --shm-size=4g."});
  }
}

void AddProblemsOfProgram(const HostReport& host, const Patient& patient,
                          std::vector<Problem>& problems) {
  if (!host.directory_error.empty()) {
    problems.push_back({Cat("ranks cannot enter ", patient.directory, ": ", host.directory_error),
                        "Run from a directory that all hosts share, or name another with --wdir."});
  }
  if (!host.program_error.empty()) {
    problems.push_back(
        {Cat(patient.program, " ", host.program_error),
         host.program_error == "is not found"
             ? "Put it at the same path on all hosts, or bring it along with --preload-binary."
             : "Name the program's own file, and allow it to run with 'chmod +x'."});
  }
  if (!host.missing_libraries.empty()) {
    problems.push_back(
        {Cat(patient.program, " needs ", ListOrNone(host.missing_libraries),
             ", which the loader does not find"),
         "Install that there, or add its directory to LD_LIBRARY_PATH before you run the job."});
  }
  if (!host.gateway_error.empty()) {
    problems.push_back(
        {Cat(patient.program, " needs OpenPMIx: ", host.gateway_error),
         "Install OpenPMIx (libpmix2 or pmix) there, or name its library in MUSTER_OPENPMIX."});
  }
}

}  // namespace

std::string DescribeVisit(const Visit& visit, const Patient& patient) {
  std::string text = Printable(visit.host) + "\n";
  const auto row = [&](const char* label, const auto&... parts) {
    text += absl::StrFormat("  %-10s %s\n", label, Printable(Cat(parts...)));
  };
  row("Reached", visit.report ? "yes" : "no");
  if (!visit.report) return text;
  const HostReport& host = *visit.report;
  row("Versions", "Muster ", host.muster, ", Linux ", host.kernel, ", glibc ", host.glibc);
  row("Clock", DescribeSkew(SkewOf(visit)));
  row("Cores", host.cores, ", with ", Count(host.threads, "hardware thread"),
      host.cpu_quota == 0 ? "" : Cat(", and a quota of ", Count(host.cpu_quota, "CPU")));
  row("GPUs", ListOrNone(host.gpus));
  row("RDMA cards", ListOrNone(host.rdma_cards));
  row("Addresses", ListOrNone(host.addresses));
  row("Limits", "locked memory ", InMebibytes(host.locked_memory_bytes), ", open files ",
      host.open_files, ", free in /dev/shm ", InMebibytes(host.shared_memory_bytes));
  row("Directory", patient.directory, host.directory_error.empty() ? "" : " cannot be entered");
  if (patient.program.empty()) return text;
  row("Program",
      host.program_error.empty() ? host.program : Cat(patient.program, " ", host.program_error));
  if (!host.program_error.empty()) return text;
  row("MPI",
      host.mpi_library.empty()
          ? "none is linked"
          : Cat(host.mpi_version, host.mpi_version.empty() ? "" : ", in ", host.mpi_library));
  row("Way in", host.way_in);
  return text;
}

std::vector<Problem> FindProblems(std::span<const Visit> visits, const Patient& patient) {
  const auto has_mpi = [](const Visit& visit) {
    return visit.report && !visit.report->mpi_version.empty();
  };
  const auto first = std::ranges::find_if(visits, has_mpi);
  std::vector<Problem> all;
  for (const Visit& visit : visits) {
    std::vector<Problem> problems;
    if (visit.report) {
      AddProblemsOfHost(visit, problems);
      AddProblemsOfProgram(*visit.report, patient, problems);
    } else {
      problems.push_back({visit.failure, RemedyForFailure(visit)});
    }
    if (has_mpi(visit) && visit.report->mpi_version != first->report->mpi_version) {
      problems.push_back({Cat(patient.program, " loads ", visit.report->mpi_version, ", and on ",
                              first->host, " it loads ", first->report->mpi_version),
                          "Install the same MPI library on all hosts."});
    }
    for (const Problem& problem : problems)
      all.push_back({Cat(visit.host, ": ", problem.what), problem.remedy});
  }
  return all;
}

}  // namespace muster::cli
