// What a rank writes to PMI_FD, in PMI-1 or PMI-2, and the replies that are made from it.

#include "agent/local/pmi_wire.h"
#include "common/check.h"
#include "tests/fuzz/targets.h"

namespace muster::fuzz {
namespace {

namespace pmi = agent::pmi;

// Where a request ends does not depend on how its bytes arrive.
void CheckExtent(const pmi::Request& request, std::string_view text) {
  MUSTER_CHECK(request.length > 0 && request.length <= text.size());
  MUSTER_CHECK(!pmi::Parse(text.substr(0, request.length - 1)));
  const std::optional<pmi::Request> alone = pmi::Parse(text.substr(0, request.length));
  MUSTER_CHECK(alone && alone->length == request.length && alone->fields == request.fields);
}

// Replies have the grammar of requests. Each is one whole message, whatever it repeats.
pmi::Request ReadReply(const pmi::Request& request, const std::string& text) {
  const std::optional<pmi::Request> reply = pmi::Parse(text);
  MUSTER_CHECK(reply && reply->length == text.size() && reply->version_2 == request.version_2);
  MUSTER_CHECK(reply->command.ends_with(request.version_2 ? "-response" : "result"));
  MUSTER_CHECK(!request.version_2 || (*reply)["thrid"] == request["thrid"]);
  return *reply;
}

void CheckReplies(const pmi::Request& request, std::string_view text) {
  // PMI-1 has no escapes, so it can carry only some values.
  const std::string value(request.version_2 ? text : "word");
  const pmi::Request success =
      ReadReply(request, pmi::Success(request, "result", {{"value", value}}));
  MUSTER_CHECK(success["rc"] == "0" && success["value"] == value);
  const pmi::Request failure = ReadReply(request, pmi::Failure(request, "result", text));
  MUSTER_CHECK(failure["rc"] == "1" && !failure[request.version_2 ? "errmsg" : "msg"].empty());
}

// The counts that a spawn claims make no list longer than the request has fields.
void CheckSpawn(const pmi::Request& request) {
  local::Spawn spawn;
  pmi::AddToSpawn(request, spawn);
  MUSTER_CHECK(spawn.data.size() <= request.fields.size());
  for (const local::SpawnApp& app : spawn.apps) {
    MUSTER_CHECK(!app.argv.empty() && !app.argv.front().empty());
    MUSTER_CHECK(app.argv.size() <= request.fields.size() + 1);
  }
}

}  // namespace

void Pmi(std::string_view input) {
  while (const std::optional<pmi::Request> request = pmi::Parse(input)) {
    CheckExtent(*request, input);
    CheckReplies(*request, input.substr(0, request->length));
    CheckSpawn(*request);
    input.remove_prefix(request->length);
  }
}

}  // namespace muster::fuzz
