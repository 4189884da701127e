// Kubernetes objects are kept as JSON, so that fields unknown here survive. These read them without
// regard to what is missing or of another type.
#pragma once

#include <absl/time/time.h>

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace muster::kube {

using Json = nlohmann::json;

// `path` is keys with dots between them. Null if there is nothing.
inline const Json& At(const Json& object, std::string_view path) {
  static const Json nothing;
  const size_t dot = path.find('.');
  const auto found = object.find(path.substr(0, dot));
  if (found == object.end()) return nothing;
  return dot == std::string_view::npos ? *found : At(*found, path.substr(dot + 1));
}

inline std::string Text(const Json& object, std::string_view path, const char* otherwise = "") {
  const auto* text = At(object, path).get_ptr<const std::string*>();
  return text == nullptr || text->empty() ? otherwise : *text;
}

inline int64_t Number(const Json& object, std::string_view path, int64_t otherwise = 0) {
  const Json& number = At(object, path);
  return number.is_number_integer() ? number.get<int64_t>() : otherwise;
}

// The infinite past if there is none.
inline absl::Time TimeAt(const Json& object, std::string_view path) {
  absl::Time time;
  const bool ok = absl::ParseTime(absl::RFC3339_full, Text(object, path), &time, nullptr);
  return ok ? time : absl::InfinitePast();
}

inline std::string Timestamp(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

// The first item of a list that has this value, or null.
inline const Json& Find(const Json& list, std::string_view key, const Json& value) {
  for (const Json& item : list) {
    if (At(item, key) == value) return item;
  }
  return At(Json(), "");
}

inline const Json& Condition(const Json& object, const char* type) {
  return Find(At(object, "status.conditions"), "type", type);
}
inline bool Is(const Json& object, const char* type) {
  return Text(Condition(object, type), "status") == "True";
}

// Their keys have dots. `kind` is "labels" or "annotations".
inline std::string Tag(const Json& object, const char* kind, const char* key) {
  const Json& tags = At(At(object, "metadata"), kind);
  return tags.contains(key) && tags[key].is_string() ? tags[key].get<std::string>() : "";
}

inline std::string NameOf(const Json& object) { return Text(object, "metadata.name"); }
inline bool IsLeaving(const Json& object) {
  return !At(object, "metadata.deletionTimestamp").is_null();
}

// A kind of object, and where the API serves it.
struct Resource {
  std::string_view api_version;
  std::string_view kind;
  std::string_view plural;

  bool operator==(const Resource&) const = default;
};

constexpr Resource kConfigMaps{"v1", "ConfigMap", "configmaps"};
constexpr Resource kEvents{"v1", "Event", "events"};
constexpr Resource kJobs{"batch/v1", "Job", "jobs"};
constexpr Resource kLeases{"coordination.k8s.io/v1", "Lease", "leases"};
constexpr Resource kPods{"v1", "Pod", "pods"};
constexpr Resource kSecrets{"v1", "Secret", "secrets"};
constexpr Resource kServiceAccounts{"v1", "ServiceAccount", "serviceaccounts"};
constexpr Resource kServices{"v1", "Service", "services"};

}  // namespace muster::kube
