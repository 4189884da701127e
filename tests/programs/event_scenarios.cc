// The order and the filters of event handlers, and log messages.

#include <utility>

#include "tests/programs/probe.h"

namespace probe {
namespace {

constexpr pmix_status_t kCode = PMIX_EXTERNAL_ERR_BASE - 1;

std::string& Heard() {
  static auto* const heard = new std::string;
  return *heard;
}

// Adds its name to what has been heard.
void Listen(const char* name, Infos how) {
  const auto handler = [](size_t /*id*/, pmix_status_t /*code*/, const pmix_proc_t* /*source*/,
                          pmix_info_t* infos, size_t count, pmix_info_t* /*results*/,
                          size_t /*nresults*/, pmix_event_notification_cbfunc_fn_t done,
                          void* data) {
    Heard() += static_cast<const char*>(infos[count - 1].value.data.ptr);
    done(PMIX_SUCCESS, nullptr, 0, nullptr, nullptr, data);
  };
  how.push_back(Text(PMIX_EVENT_HDLR_NAME, name));
  how.push_back(Typed(PMIX_EVENT_RETURN_OBJECT, name, PMIX_POINTER));
  pmix_status_t code = kCode;
  EXPECT(PMIx_Register_event_handler(&code, 1, how.data(), how.size(), handler, nullptr, nullptr) >=
         0);
}

pmix_info_t Affecting(pmix_rank_t rank) {
  const pmix_proc_t proc = Peer(rank);
  return Typed(PMIX_EVENT_AFFECTED_PROC, &proc, PMIX_PROC);
}

std::string Raise(const pmix_info_t& info) {
  std::promise<pmix_status_t> over;
  EXPECT(PMIx_Notify_event(kCode, nullptr, PMIX_RANGE_PROC_LOCAL, &info, 1, Fulfil, &over) ==
         PMIX_SUCCESS);
  over.get_future().wait();
  return std::exchange(Heard(), "");
}

}  // namespace

void HandlerOrder(const Arguments& /*arguments*/) {
  Listen("z", {Flag(PMIX_EVENT_HDLR_LAST)});
  Listen("a", {Flag(PMIX_EVENT_HDLR_FIRST)});
  Listen("d", {});
  Listen("b", {});
  Listen("e", {Flag(PMIX_EVENT_HDLR_APPEND)});
  Listen("c", {Text(PMIX_EVENT_HDLR_AFTER, "b"), Affecting(1)});
  EXPECT(Raise(Affecting(1)) == "abcdez");
  EXPECT(Raise(Affecting(0)) == "abdez");
}

// Every rank logs the same two messages.
void Help(const Arguments& /*arguments*/) {
  for (const std::string topic : {"one", "two"}) {
    const pmix_info_t message = Text(PMIX_LOG_STDERR, "help with " + topic + "\n");
    const Infos how = {Flag("pmix.log.agg"), Text("pmix.log.key", "help.txt"),
                       Text("pmix.log.val", topic)};
    EXPECT(PMIx_Log(&message, 1, how.data(), how.size()) == PMIX_SUCCESS);
  }
}

}  // namespace probe
