// The ranks that `muster doctor` runs.

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>

#include <cstring>
#include <filesystem>

#include "agent/hardware/topology.h"
#include "agent/keeper/exec.h"
#include "agent/keeper/program_kind.h"
#include "cli/commands/commands.h"
#include "cli/dialects/mpi_installations.h"
#include "cli/doctor/host_report.h"
#include "common/base/codec.h"
#include "common/base/posix.h"
#include "common/check.h"
#include "common/net/own_addresses.h"
#include "common/program/report.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

std::vector<std::string> ListRdmaCards() {
  std::vector<std::string> cards;
  std::error_code none;
  for (const auto& card : std::filesystem::directory_iterator("/sys/class/infiniband", none)) {
    std::string& text = cards.emplace_back(card.path().filename());
    // A state reads "4: ACTIVE".
    for (const auto& port : std::filesystem::directory_iterator(card.path() / "ports", none))
      text +=
          " " + spec::Trim(spec::Split(ReadFile(port.path() / "state").value_or(""), ':').back());
  }
  std::ranges::sort(cards);
  return cards;
}

absl::Status ExamineHardware(HostReport& report) {
  const absl::StatusOr<agent::Topology> topology = agent::DiscoverTopology(agent::Detail::kGpus);
  if (!topology.ok()) return topology.status();
  const wire::Hardware& hardware = topology->hardware;
  report.cores = CountObjects(hardware, v1::LEVEL_CORE);
  report.threads = hardware.os_cpus_size();
  report.cpu_quota = hardware.cpu_quota();
  for (const wire::Hardware::Gpu& gpu : hardware.gpus())
    report.gpus.push_back(
        Cat(gpu.variable(), "=", gpu.name().empty() ? Cat(gpu.number()) : gpu.name()));
  report.addresses = OwnAddresses();
  report.rdma_cards = ListRdmaCards();
  return absl::OkStatus();
}

void ExamineLimits(HostReport& report) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  report.locked_memory_bytes = limit.rlim_cur;
  getrlimit(RLIMIT_NOFILE, &limit);
  report.open_files = limit.rlim_max;
  if (struct statvfs memory{}; statvfs("/dev/shm", &memory) == 0)
    report.shared_memory_bytes =
        memory.f_blocks == 0 ? kUnlimited : memory.f_bavail * memory.f_frsize;
}

// MPI lets a program ask for this before it has called init.
std::string VersionOf(const std::string& library) {
  void* loaded = dlopen(library.c_str(), RTLD_LAZY);
  const auto ask = reinterpret_cast<int (*)(char*, int*)>(
      loaded == nullptr ? nullptr : dlsym(loaded, "MPI_Get_library_version"));
  std::vector<char> text(64 << 10);
  if (int length = 0; ask == nullptr || ask(text.data(), &length) != 0) return "";
  std::string line(text.data(), std::strcspn(text.data(), ",\n"));
  return absl::StrJoin(absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty()), " ");
}

void ExamineProgram(const std::vector<std::string>& argv, HostReport& report) {
  report.program = FindProgram(argv.front());
  if (report.program.empty() || std::filesystem::is_directory(report.program)) {
    report.program_error =
        access(argv.front().c_str(), F_OK) == 0 ? "is not executable" : "is not found";
    return;
  }
  const ProgramMpi mpi = FindMpiOf(argv);
  report.missing_libraries = mpi.missing;
  report.mpi_library = mpi.library;
  if (mpi.missing.empty() && !mpi.library.empty()) report.mpi_version = VersionOf(mpi.library);
  const bool needs_gateway =
      keeper::ExamineProgram(mpi.program.empty() ? report.program : mpi.program,
                             std::string(GetEnv("LD_LIBRARY_PATH")))
          .needs_gateway;
  report.way_in = needs_gateway ? "PMIx, through the gateway to this host's OpenPMIx"
                  : mpi.family == MpiFamily::kUnknown
                      ? "PMIx or PMI, if it loads an MPI library as it runs"
                  : mpi.family >= MpiFamily::kMpich ? "PMI, over the socket in PMI_FD"
                                                    : "PMIx, through Muster's own libpmix";
  const std::string named(GetEnv("MUSTER_OPENPMIX"));
  if (needs_gateway && dlopen(named.empty() ? "libpmix.so.2" : named.c_str(), RTLD_LAZY) == nullptr)
    report.gateway_error = dlerror();
}

}  // namespace

absl::Status ExamineHost(const std::string& directory, const std::vector<std::string>& argv) {
  utsname system{};
  uname(&system);
  HostReport report{MUSTER_VERSION, system.release, gnu_get_libc_version(),
                    absl::ToUnixMillis(absl::Now())};
  MUSTER_RETURN_IF_ERROR(ExamineHardware(report));
  ExamineLimits(report);
  if (chdir(directory.c_str()) != 0) report.directory_error = ErrorText(errno);
  // A library may print as it is loaded.
  const Fd out = Duplicate(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  if (!argv.empty()) ExamineProgram(argv, report);
  WriteAll(out.get(), Encode(report));
  return absl::OkStatus();
}

absl::Status MeetOtherHosts() {
  for (const char* command : {"init pmi_version=1 pmi_subversion=1", "barrier_in", "finalize"}) {
    std::array<char, 256> reply{};
    if (!WriteAll(keeper::kPmiFd, Cat("cmd=", command, "\n")) ||
        read(keeper::kPmiFd, reply.data(), reply.size()) <= 0)
      return absl::UnavailableError("the agent does not answer");
  }
  return absl::OkStatus();
}

}  // namespace muster::cli
