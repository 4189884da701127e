// Queries, job control and allocations.

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <functional>

#include "tests/programs/probe.h"

namespace probe {
namespace {

void Query(std::string key, Infos qualifiers,
           const std::function<void(const pmix_value_t&)>& read) {
  std::array<char*, 2> keys = {key.data(), nullptr};
  pmix_query_t query{keys.data(), qualifiers.data(), qualifiers.size()};
  Results results;
  EXPECT(PMIx_Query_info(&query, 1, &results.infos, &results.count) == PMIX_SUCCESS);
  read(results.infos[0].value);
}

void Control(const std::vector<pmix_proc_t>& targets, const Infos& how) {
  EXPECT(PMIx_Job_control(targets.data(), targets.size(), how.data(), how.size(), nullptr,
                          nullptr) == PMIX_SUCCESS);
}

bool IsStopped(const std::string& pid) {
  std::string stat;
  std::getline(std::ifstream("/proc/" + pid + "/stat"), stat);
  return stat.find(") T ") != std::string::npos;
}

}  // namespace

// [SET]: the process set that all ranks are in.
void Queries(const Arguments& arguments) {
  Fence();
  Query(PMIX_QUERY_NAMESPACES, {},
        [](const pmix_value_t& value) { EXPECT(TextOf(value) == self.nspace); });
  Query(PMIX_QUERY_PROC_TABLE, {Text(PMIX_NSPACE, self.nspace)}, [](const pmix_value_t& value) {
    const auto& own = static_cast<pmix_proc_info_t*>(value.data.darray->array)[self.rank];
    EXPECT(value.data.darray->size == size && own.hostname == Get(self, PMIX_HOSTNAME));
    EXPECT(own.pid == getpid() && own.state == PMIX_PROC_STATE_RUNNING);
  });
  Query(PMIX_QUERY_LOCAL_PROC_TABLE, {}, [](const pmix_value_t& value) {
    EXPECT(Get(Job(), PMIX_LOCAL_SIZE) == "u32:" + std::to_string(value.data.darray->size));
  });
  Query(PMIX_QUERY_NUM_PSETS, {},
        [&](const pmix_value_t& value) { EXPECT(value.data.size == arguments.size()); });
  for (const std::string& set : arguments) {
    EXPECT(Get(self, PMIX_PSET_NAME) == set);
    Query(PMIX_QUERY_PSET_NAMES, {},
          [&](const pmix_value_t& value) { EXPECT(TextOf(value) == set); });
    Query(PMIX_QUERY_PSET_MEMBERSHIP, {Text(PMIX_PSET_NAME, set)},
          [](const pmix_value_t& value) { EXPECT(value.data.darray->size == size); });
  }
  Fence();
}

// NAMESPACE: of another user's job, which must look like none.
void Pry(const Arguments& arguments) {
  const pmix_proc_t stranger = Peer(0, arguments.at(0));
  EXPECT(Get(stranger, PMIX_HOSTNAME) == "PMIX_ERR_NOT_FOUND");
  const std::array<pmix_proc_t, 2> both = {self, stranger};
  EXPECT(PMIx_Connect(both.data(), both.size(), nullptr, 0) == PMIX_ERR_NOT_FOUND);
  const pmix_info_t kill = Flag(PMIX_JOB_CTRL_KILL);
  EXPECT(PMIx_Job_control(&stranger, 1, &kill, 1, nullptr, nullptr) == PMIX_ERR_NOT_FOUND);
}

// FILE DIRECTORY: makes both, registers them, and waits to be killed.
void CleanupPath(const Arguments& arguments) {
  mkdir(arguments.at(1).c_str(), 0700);
  std::ofstream(arguments[0]).put('x');
  std::ofstream(arguments[1] + "/inside").put('x');
  Control({}, {Text(PMIX_REGISTER_CLEANUP, arguments[0]),
               Text(PMIX_REGISTER_CLEANUP_DIR, arguments[1]), Flag(PMIX_CLEANUP_RECURSIVE)});
  Pause("/never");
}

// DIRECTORY FILE: has the directory emptied, but for that file.
void Spare(const Arguments& arguments) {
  Control({}, {Text(PMIX_REGISTER_CLEANUP_DIR, arguments.at(0)), Flag(PMIX_CLEANUP_LEAVE_TOPDIR),
               Text(PMIX_CLEANUP_IGNORE, arguments.at(1))});
}

// Rank 0 pauses rank 1, resumes it and sends it two signals, and gets none of that itself.
void Signals(const Arguments& /*arguments*/) {
  static volatile std::sig_atomic_t received = 0;
  for (const int signal : {SIGUSR1, SIGTERM}) std::signal(signal, [](int got) { received = got; });
  Put("pid", std::to_string(getpid()));
  Commit();
  Fence();
  if (self.rank == 0) {
    const std::string pid = Get(Peer(1), "pid");
    Control({Peer(1)}, {Flag(PMIX_JOB_CTRL_PAUSE)});
    while (!IsStopped(pid)) usleep(2000);
    Control({Peer(1)}, {Flag(PMIX_JOB_CTRL_RESUME)});
  }
  for (const auto& [how, signal] : {std::pair(Info(PMIX_JOB_CTRL_SIGNAL, SIGUSR1), SIGUSR1),
                                    std::pair(Flag(PMIX_JOB_CTRL_TERMINATE), SIGTERM)}) {
    if (self.rank == 0) Control({Peer(1)}, {how});
    while (self.rank == 1 && received != signal) usleep(2000);
    Fence();
  }
  EXPECT(self.rank == 1 || received == 0);
}

// NODES: all that are idle. It prints their names, and pauses while it holds them.
void AllocateNodes(const Arguments& arguments) {
  const auto ask = [](pmix_alloc_directive_t what, int nodes) -> std::string {
    pmix_info_t wanted = Info(PMIX_ALLOC_NUM_NODES, nodes);
    Results results;
    const pmix_status_t status =
        PMIx_Allocation_request(what, &wanted, 1, &results.infos, &results.count);
    return status == PMIX_SUCCESS ? TextOf(results.infos[0].value) : PMIx_Error_string(status);
  };
  const int nodes = std::stoi(arguments.at(0));
  EXPECT(ask(PMIX_ALLOC_NEW, nodes + 1) == "PMIX_ERR_OUT_OF_RESOURCE");
  std::puts(ask(PMIX_ALLOC_NEW, nodes).c_str());
  Pause("go");
  EXPECT(!ask(PMIX_ALLOC_RELEASE, nodes).starts_with("PMIX_"));
  Pause("released");
}

}  // namespace probe
