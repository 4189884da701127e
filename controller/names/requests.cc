#include "controller/names/requests.h"

#include "common/check.h"
#include "common/text.h"

namespace muster::controller {
namespace {

constexpr size_t kMaxNameKeyBytes = 511;
constexpr size_t kMaxNameValueBytes = 1 << 20;
constexpr size_t kMaxKeysInRequest = 1024;

absl::Status CheckParty(const Party& party, const auto& request, size_t key_count) {
  const v1::Range range = request.range();
  if (request.request_id().size() > 128)
    return absl::InvalidArgumentError("request_id is too long");
  if (party.user.empty()) return absl::UnauthenticatedError("the caller is no user");
  if (!v1::Range_IsValid(range)) return absl::InvalidArgumentError("the range is unknown");
  if (IsTool(party) && range >= v1::RANGE_NODE)
    return absl::InvalidArgumentError("that range is for ranks");
  if (key_count <= kMaxKeysInRequest) return absl::OkStatus();
  return absl::InvalidArgumentError(Cat("a request may have at most ", kMaxKeysInRequest, " keys"));
}

absl::Status CheckKey(const std::string& key) {
  const size_t bytes = FromText(key).size();
  if (bytes > 0 && bytes <= kMaxNameKeyBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Cat("a key has from 1 to ", kMaxNameKeyBytes, " bytes, not ", bytes));
}

}  // namespace

absl::Status Check(const Party& party, const v1::LookupRequest& request) {
  MUSTER_RETURN_IF_ERROR(CheckParty(party, request, request.keys_size()));
  if (request.keys().empty()) return absl::InvalidArgumentError("no keys are given");
  for (const std::string& key : request.keys()) MUSTER_RETURN_IF_ERROR(CheckKey(key));
  return absl::OkStatus();
}

absl::Status Check(const Party& party, const v1::UnpublishRequest& request) {
  return CheckParty(party, request, request.keys_size());
}

absl::StatusOr<std::vector<wire::NameRecord>> RecordsOf(const Party& party,
                                                        const v1::PublishRequest& request) {
  MUSTER_RETURN_IF_ERROR(CheckParty(party, request, request.entries_size()));
  if (request.entries().empty()) return absl::InvalidArgumentError("no keys are given");
  if (!v1::Persistence_IsValid(request.persistence()) ||
      (IsTool(party) && request.persistence() >= v1::PERSISTENCE_RANK)) {
    return absl::InvalidArgumentError("that persistence is unknown, or is for ranks");
  }
  std::vector<wire::NameRecord> records;
  for (const v1::Entry& entry : request.entries()) {
    MUSTER_RETURN_IF_ERROR(CheckKey(entry.key()));
    if (entry.value().text().size() + entry.value().pmix().size() > kMaxNameValueBytes) {
      return absl::InvalidArgumentError(
          Cat("the value of '", entry.key(), "' is larger than 1 MiB"));
    }
    wire::NameRecord& name = records.emplace_back();
    name.set_user(party.user);
    name.set_node(party.node);
    name.set_root_id(Number(party.root));
    name.set_range(request.range());
    name.set_persistence(request.persistence());
    name.set_request_id(request.request_id());
    *name.mutable_entry() = entry;
    name.mutable_entry()->set_job_id(Number(party.job));
    name.mutable_entry()->set_rank(party.rank);
    name.mutable_entry()->set_nspace(party.nspace);
  }
  return records;
}

}  // namespace muster::controller
