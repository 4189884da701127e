#include "operator/kube/cache.h"

#include <cstdlib>

#include "common/text.h"

namespace muster::kube {
namespace {

// Within one resource, versions are numbers that grow.
uint64_t VersionOf(const Json& object) {
  return std::strtoull(Text(object, "metadata.resourceVersion").c_str(), nullptr, 10);
}

}  // namespace

bool Cache::filled() const {
  const std::lock_guard lock(mutex_);
  return reported_ != 0;
}

std::vector<Json> Cache::Group(const std::string& group) const {
  const std::lock_guard lock(mutex_);
  std::vector<Json> found;
  for (auto at = objects_.lower_bound({group, ""}); at != objects_.end(); ++at) {
    if (at->first.first != group) break;
    found.push_back(at->second);
  }
  return found;
}

Json Cache::Trimmed(Json object) const {
  object["metadata"].erase("managedFields");
  if (resource() == kJobs && object.contains("spec")) object["spec"].erase("template");
  if (resource() == kPods) {
    object["spec"] = Json{{"activeDeadlineSeconds", At(object, "spec.activeDeadlineSeconds")}};
    object["metadata"].erase("annotations");
  }
  return object;
}

void Cache::Replace(std::vector<Json> objects, const std::string& version) {
  const std::lock_guard lock(mutex_);
  reported_ = std::strtoull(version.c_str(), nullptr, 10);
  std::erase_if(objects_, [this](const auto& entry) {
    options_.changed(entry.first.first);
    return VersionOf(entry.second) <= reported_;
  });
  for (Json& object : objects) Keep(std::move(object));
}

void Cache::Apply(Json object, bool deleted) {
  const std::lock_guard lock(mutex_);
  reported_ = VersionOf(object);
  if (!deleted) return Keep(std::move(object));
  const Key key = KeyOf(object);
  const auto known = objects_.find(key);
  if (known != objects_.end() && VersionOf(known->second) <= reported_) objects_.erase(known);
  options_.changed(key.first);
}

void Cache::Remember(Json object) {
  const std::lock_guard lock(mutex_);
  // Otherwise the watch has been quicker, and may have seen it deleted since.
  if (VersionOf(object) > reported_) Keep(std::move(object));
}

void Cache::Forget(const Json& object) {
  const std::lock_guard lock(mutex_);
  const auto known = objects_.find(KeyOf(object));
  if (known != objects_.end() && At(known->second, "metadata.uid") == At(object, "metadata.uid"))
    objects_.erase(known);
}

Cache::Key Cache::KeyOf(const Json& object) const {
  const char* label = options_.group_label;
  return {Cat(Text(object, "metadata.namespace"), "/",
              label == nullptr ? NameOf(object) : Tag(object, "labels", label)),
          NameOf(object)};
}

void Cache::Keep(Json object) {
  const Key key = KeyOf(object);
  Json& known = objects_[key];
  if (VersionOf(known) >= VersionOf(object)) return;
  known = Trimmed(std::move(object));
  options_.changed(key.first);
}

}  // namespace muster::kube
