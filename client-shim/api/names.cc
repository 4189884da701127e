// Publish, lookup and unpublish.

#include <pmix.h>

#include <algorithm>

#include "client-shim/api/arguments.h"
#include "client-shim/values/packing.h"

namespace muster::shim {
namespace {

std::optional<local::Range> RangeIn(const Directives& directives) {
  switch (directives.Number(PMIX_RANGE).value_or(PMIX_RANGE_SESSION)) {
    case PMIX_RANGE_UNDEF:
    case PMIX_RANGE_SESSION: return local::Range::kSession;
    case PMIX_RANGE_GLOBAL: return local::Range::kGlobal;
    case PMIX_RANGE_RM: return local::Range::kTools;
    case PMIX_RANGE_LOCAL: return local::Range::kNode;
    case PMIX_RANGE_NAMESPACE: return local::Range::kJob;
    case PMIX_RANGE_PROC_LOCAL: return local::Range::kRank;
    default: return std::nullopt;
  }
}

std::optional<local::Persistence> PersistenceIn(const Directives& directives) {
  switch (directives.Number(PMIX_PERSISTENCE).value_or(-1)) {
    case -1: return local::Persistence::kJob;
    case PMIX_PERSIST_INDEF: return local::Persistence::kIndefinite;
    case PMIX_PERSIST_FIRST_READ: return local::Persistence::kFirstRead;
    case PMIX_PERSIST_PROC: return local::Persistence::kRank;
    case PMIX_PERSIST_APP: return local::Persistence::kApp;
    case PMIX_PERSIST_SESSION: return local::Persistence::kSession;
    default: return std::nullopt;
  }
}

void PassOnNames(Answer& answer, pmix_lookup_cbfunc_t callback, void* data) {
  std::vector<pmix_pdata_t> found;
  const auto names = answer.status == PMIX_SUCCESS
                         ? Decode<std::vector<local::Name>>(answer.payload)
                         : std::nullopt;
  for (const local::Name& name : names.value_or(std::vector<local::Name>())) {
    pmix_pdata_t& datum =
        found.emplace_back(pmix_pdata_t{.proc = MakeProc(name.nspace, name.rank)});
    LoadText(datum.key, PMIX_MAX_KEYLEN, name.key);
    Decoder in(name.value);
    const pmix_status_t status =
        name.is_text ? PMIx_Value_load(&datum.value, name.value.c_str(), PMIX_STRING)
                     : Unpack(in, PMIX_VALUE, &datum.value);
    if (status != PMIX_SUCCESS) answer.status = status;
  }
  callback(answer.status, found.data(), found.size(), data);
  Destruct(PMIX_PDATA, found.data(), found.size());
}

}  // namespace

extern "C" {

pmix_status_t PMIx_Publish_nb(const pmix_info_t info[], size_t ninfo, pmix_op_cbfunc_t callback,
                              void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  const Directives directives(info, ninfo);
  const auto range = RangeIn(directives);
  const auto persistence = PersistenceIn(directives);
  if (!range || !persistence) return PMIX_ERR_NOT_SUPPORTED;
  local::Publish request{.range = *range, .persistence = *persistence};
  for (const pmix_info_t& entry : directives.all()) {
    const std::string_view key = KeyView(entry.key);
    if (key == PMIX_RANGE || key == PMIX_PERSISTENCE || key == PMIX_TIMEOUT || key == PMIX_USERID ||
        key == PMIX_GRPID)
      continue;
    local::Name& name =
        request.names.emplace_back(local::Name{std::string(key), entry.value.type == PMIX_STRING});
    if (name.is_text) {
      name.value = View(entry.value.data.string);
    } else if (const pmix_status_t status = Pack(name.value, PMIX_VALUE, &entry.value)) {
      return status;
    }
  }
  session->connection().Send(request, [callback, data](Answer& answer) {
    if (callback != nullptr)
      callback(answer.status == PMIX_ERR_EXISTS ? PMIX_ERR_DUPLICATE_KEY : answer.status, data);
  });
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Publish(const pmix_info_t info[], size_t ninfo) {
  return Block(std::bind_front(PMIx_Publish_nb, info, ninfo, Completion::Finish));
}

pmix_status_t PMIx_Lookup_nb(char** keys, const pmix_info_t info[], size_t ninfo,
                             pmix_lookup_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  if (callback == nullptr) return PMIX_ERR_BAD_PARAM;
  const Directives directives(info, ninfo);
  const auto range = RangeIn(directives);
  if (!range) return PMIX_ERR_NOT_SUPPORTED;
  // PMIX_WAIT is a number of keys in the standard, and a flag to Open MPI.
  const std::optional<int64_t> wait_for = directives.Number(PMIX_WAIT);
  const local::Lookup request{StringsOf(keys), *range, wait_for || directives.Flag(PMIX_WAIT),
                              static_cast<uint32_t>(wait_for.value_or(0)), directives.TimeoutMs()};
  session->connection().Send(
      request, [callback, data](Answer& answer) { PassOnNames(answer, callback, data); });
  return PMIX_SUCCESS;
}

// A key that is not found keeps a value of no type.
pmix_status_t PMIx_Lookup(pmix_pdata_t wanted[], size_t count, const pmix_info_t info[],
                          size_t ninfo) {
  std::span<pmix_pdata_t> slots(wanted, wanted == nullptr ? 0 : count);
  std::vector<char*> keys;
  for (pmix_pdata_t& slot : slots) keys.push_back(slot.key);
  keys.push_back(nullptr);
  const auto finish = [](pmix_status_t status, pmix_pdata_t found[], size_t nfound, void* data) {
    const auto& out =
        *static_cast<std::span<pmix_pdata_t>*>(static_cast<Completion*>(data)->results);
    for (pmix_pdata_t& slot : out) {
      const auto* match = std::find_if(found, found + nfound, [&](const pmix_pdata_t& each) {
        return KeyView(each.key) == KeyView(slot.key);
      });
      slot.value = {};
      if (match != found + nfound) Copy(PMIX_PDATA, &slot, match);
    }
    Completion::Finish(
        status == PMIX_SUCCESS && nfound < out.size() ? PMIX_ERR_PARTIAL_SUCCESS : status, data);
  };
  return Block([&](Completion* completion) {
    completion->results = &slots;
    return PMIx_Lookup_nb(keys.data(), info, ninfo, finish, completion);
  });
}

pmix_status_t PMIx_Unpublish_nb(char** keys, const pmix_info_t info[], size_t ninfo,
                                pmix_op_cbfunc_t callback, void* data) {
  const auto session = Session::Current();
  if (!session) return PMIX_ERR_INIT;
  const auto range = RangeIn({info, ninfo});
  return range ? SendFor(*session, local::Unpublish{StringsOf(keys), *range}, callback, data)
               : PMIX_ERR_NOT_SUPPORTED;
}

pmix_status_t PMIx_Unpublish(char** keys, const pmix_info_t info[], size_t ninfo) {
  return Block(std::bind_front(PMIx_Unpublish_nb, keys, info, ninfo, Completion::Finish));
}

}  // extern "C"
}  // namespace muster::shim
