// Logging. A rank's own streams are where its user looks, and are forwarded already.

#include <fcntl.h>
#include <pmix.h>
#include <sys/file.h>

#include "client-shim/api/arguments.h"
#include "client-shim/values/memory.h"
#include "common/base/hash.h"
#include "common/base/posix.h"

namespace muster::shim {
namespace {

// A locked file that is empty until a rank on this node has printed the message. Empty if messages
// like it are not to be aggregated. Asking the controller would spare the other nodes theirs, but a
// rank that is told to be silent often aborts at once, and so could end the one that is to speak.
Fd LockMessage(const Directives& directives) {
  const std::optional<std::string_view> key = directives.String("pmix.log.key");
  if (!directives.Flag("pmix.log.agg") || !key) return {};
  const uint64_t id = StableHash(*key, StableHash(directives.String("pmix.log.val").value_or("")));
  const std::string path =
      std::string(GetEnv(local::kJobDirectoryVariable)) + "/.muster-logged-" + std::to_string(id);
  Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  flock(file.get(), LOCK_EX);
  return file;
}

}  // namespace

extern "C" {

pmix_status_t PMIx_Log_nb(const pmix_info_t entries[], size_t nentries,
                          const pmix_info_t directives[], size_t ndirectives,
                          pmix_op_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  const Fd mark = LockMessage({directives, ndirectives});
  bool logged = mark && lseek(mark.get(), 0, SEEK_END) > 0;
  for (const pmix_info_t& entry : Directives(entries, logged ? 0 : nentries).all()) {
    const bool to_stdout = KeyView(entry.key) == PMIX_LOG_STDOUT;
    if (entry.value.type != PMIX_STRING || (!to_stdout && KeyView(entry.key) != PMIX_LOG_STDERR))
      continue;
    logged = WriteAll(to_stdout ? STDOUT_FILENO : STDERR_FILENO, View(entry.value.data.string));
    if (logged && mark) WriteAll(mark.get(), "x");
  }
  if (!logged) return PMIX_ERR_NOT_SUPPORTED;
  if (callback != nullptr) session->connection().Post([=] { callback(PMIX_SUCCESS, data); });
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Log(const pmix_info_t entries[], size_t nentries, const pmix_info_t directives[],
                       size_t ndirectives) {
  return PMIx_Log_nb(entries, nentries, directives, ndirectives, nullptr, nullptr);
}

}  // extern "C"
}  // namespace muster::shim
