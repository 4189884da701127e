#include "client-shim/client/session.h"

#include <cstdio>
#include <mutex>

#include "client-shim/values/memory.h"
#include "common/base/posix.h"

namespace muster::shim {
namespace {

// Never destroyed: a program may exit while the connection's thread is running.
struct Process {
  std::mutex lifecycle_mutex;  // Held throughout Init and Finalize.
  int init_count = 0;
  std::mutex session_mutex;
  std::shared_ptr<Session> session;
};

Process* process = nullptr;
pthread_once_t process_once = PTHREAD_ONCE_INIT;

Process& ThisProcess() {
  pthread_once(&process_once, [] {
    process = new Process;
    // A forked child has the socket but not the thread, and must not speak for its parent.
    pthread_atfork(nullptr, nullptr, [] { process = new Process; });
  });
  return *process;
}

void SetCurrent(std::shared_ptr<Session> session) {
  const std::lock_guard lock(ThisProcess().session_mutex);
  ThisProcess().session.swap(session);
}

thread_local const Session::Acting* acting = nullptr;

}  // namespace

local::Hello HelloFromEnvironment() {
  const std::string rank(GetEnv(local::kRankVariable));
  return {.nspace = std::string(GetEnv(local::kNamespaceVariable)),
          .rank = static_cast<Rank>(std::strtoul(rank.c_str(), nullptr, 10)),
          .secret = std::string(GetEnv(local::kSecretVariable))};
}

Session::Session(std::string address, const local::Hello& hello)
    : self_(MakeProc(hello.nspace, hello.rank)), connection_(std::move(address), hello) {}

pmix_status_t Session::Open() {
  const Answer answer =
      connection_.Open([this](local::Event event) { events_.Deliver(std::move(event), nullptr); });
  if (answer.status != PMIX_SUCCESS) {
    Complain(answer.payload);
    return answer.status == PMIX_ERR_UNREACH ? PMIX_ERR_INIT : answer.status;
  }
  std::optional<local::Welcome> welcome = Decode<local::Welcome>(answer.payload);
  if (!welcome) return PMIX_ERR_COMM_FAILURE;
  data_.emplace(connection_, self_.rank, std::move(welcome->job), answer.fd);
  return welcome->held ? connection_.Call(local::AwaitResume{}).status : PMIX_SUCCESS;
}

pmix_status_t Session::Connect(const local::Hello& hello, std::shared_ptr<Session>& session) {
  const std::string address(GetEnv(local::kAgentVariable));
  if (address.empty()) return PMIX_ERR_UNREACH;
  session.reset(new Session(address, hello));
  return session->Open();
}

pmix_status_t Session::Disconnect() {
  const Answer answer =
      connection_.AwaitResult<Answer>(std::bind_front(&Connection::SignOff, &connection_));
  // Open MPI unloads the code of its callbacks next, so none may still be running.
  events_.Close();
  connection_.Close();
  return answer.status;
}

Session::Acting::Acting(std::shared_ptr<Session> session)
    : session_(std::move(session)), outer_(std::exchange(acting, this)) {}
Session::Acting::~Acting() { acting = outer_; }

pmix_status_t Session::Init() {
  const std::lock_guard lock(ThisProcess().lifecycle_mutex);
  if (ThisProcess().init_count == 0) {
    std::shared_ptr<Session> session;
    if (const pmix_status_t status = Connect(HelloFromEnvironment(), session)) return status;
    SetCurrent(std::move(session));
  }
  ++ThisProcess().init_count;
  return PMIX_SUCCESS;
}

pmix_status_t Session::Finalize() {
  const std::lock_guard lock(ThisProcess().lifecycle_mutex);
  const std::shared_ptr<Session> session = Current();
  if (!session) return PMIX_ERR_INIT;
  const bool last = ThisProcess().init_count == 1;
  if (last && session->connection_.OnOwnThread()) return PMIX_ERR_WOULD_BLOCK;
  --ThisProcess().init_count;
  if (!last) return PMIX_SUCCESS;
  const pmix_status_t status = session->Disconnect();
  SetCurrent(nullptr);
  return status;
}

std::shared_ptr<Session> Session::Current() {
  if (acting != nullptr) return acting->session_;
  Process& state = ThisProcess();
  const std::lock_guard lock(state.session_mutex);
  return state.session;
}

std::string_view Session::NspaceOf(const char* nspace) const {
  const std::string_view given = NspaceView(nspace);
  return given.empty() ? NspaceView(self_.nspace) : given;
}

void Session::Complain(std::string_view reason) const {
  std::fprintf(stderr, "muster: rank %u: %.*s\n", self_.rank, static_cast<int>(reason.size()),
               reason.data());
}

}  // namespace muster::shim
