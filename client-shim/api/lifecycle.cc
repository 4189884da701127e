// Joining and leaving the job.

#include <pmix.h>

#include <csignal>
#include <cstdio>
#include <string>

#include "client-shim/client/session.h"
#include "client-shim/values/memory.h"
#include "common/base/posix.h"

namespace muster::shim {
namespace {

// The rest of a longer message is of no use in a one-line report.
constexpr size_t kMaxAbortMessageBytes = 4096;

// Open MPI's TCP transport raises SIGPIPE when it writes to a dead rank, which would make one
// failure of a fault-tolerant job into several.
void SurviveDeadPeers() {
  struct sigaction action {};
  sigaction(SIGPIPE, nullptr, &action);
  if (GetEnv("OMPI_MCA_mpi_ft_enable") == "1" && action.sa_handler == SIG_DFL) {
    std::signal(SIGPIPE, SIG_IGN);
  }
}

}  // namespace

extern "C" {

pmix_status_t PMIx_Init(pmix_proc_t* proc, pmix_info_t info[], size_t ninfo) {
  const pmix_status_t status = Session::Init();
  const auto session = Session::Current();
  const std::string_view library =
      Directives(info, ninfo).String(PMIX_MODEL_LIBRARY_NAME).value_or("");
  if (session && (library == "OpenMPI" || library == "Open MPI")) session->serves_open_mpi = true;
  if (session) SurviveDeadPeers();
  if (proc == nullptr) return status;
  if (session) {
    *proc = session->self();
  } else if (status == PMIX_ERR_UNREACH) {
    *proc = MakeProc("singleton." + std::to_string(getpid()), 0);
  }
  return status;
}

int PMIx_Initialized() { return Session::Current() ? 1 : 0; }

pmix_status_t PMIx_Finalize(const pmix_info_t info[], size_t ninfo) {
  if (Directives(info, ninfo).Flag(PMIX_EMBED_BARRIER)) {
    if (const pmix_status_t status = PMIx_Fence(nullptr, 0, nullptr, 0)) return status;
  }
  return Session::Finalize();
}

// Ends the caller's whole job, whichever of its ranks are named.
pmix_status_t PMIx_Abort(int status, const char message[], pmix_proc_t procs[], size_t nprocs) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  const std::string_view own = session->NspaceOf(nullptr);
  bool names_own_job = procs == nullptr || nprocs == 0;
  for (size_t i = 0; !names_own_job && i < nprocs; ++i) {
    names_own_job = session->NspaceOf(procs[i].nspace) == own;
  }
  if (!names_own_job) return PMIX_ERR_PARAM_VALUE_NOT_SUPPORTED;
  // The process is about to be killed, or to leave by _exit, with its last words in these buffers.
  for (FILE* stream : {stdout, stderr}) {
    if (ftrylockfile(stream) != 0) continue;
    std::fflush(stream);
    funlockfile(stream);
  }
  const local::Abort request{status, View(message, kMaxAbortMessageBytes)};
  return session->connection().Call(request).status;
}

// The connection's thread makes all the progress there is.
void PMIx_Progress() {}
// And the last PMIx_Finalize stops it.
void PMIx_Progress_thread_stop(const pmix_info_t* /*info*/, size_t /*ninfo*/) {}

}  // extern "C"
}  // namespace muster::shim
