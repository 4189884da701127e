// The blocking form of a PMIx call, made from its non-blocking form.
#pragma once

#include <pmix_common.h>

#include <functional>

#include "client-shim/client/session.h"

namespace muster::shim {

// What a blocking call passes to the non-blocking one as its callback's data.
struct Completion {
  // Has the type of pmix_op_cbfunc_t.
  static void Finish(pmix_status_t status, void* self) {
    auto* completion = static_cast<Completion*>(self);
    completion->status = status;
    // The completion is gone as soon as its waiter wakes.
    const std::function<void()> wake = std::move(completion->wake);
    wake();
  }

  pmix_status_t status = PMIX_SUCCESS;
  std::function<void()> wake;
  void* results = nullptr;  // For a callback that has more to say than a status.
};

// `start` makes the non-blocking call and returns its status.
inline pmix_status_t Block(const std::function<pmix_status_t(Completion*)>& start) {
  const std::shared_ptr<Session> session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  Completion completion;
  session->connection().Await([&](std::function<void()> wake) {
    completion.wake = std::move(wake);
    if (const pmix_status_t status = start(&completion)) Completion::Finish(status, &completion);
  });
  return completion.status;
}

}  // namespace muster::shim
