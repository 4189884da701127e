#include "client-shim/client/private_store.h"

#include <search.h>

#include <memory>

namespace muster::shim {
namespace {

using Name = PrivateStore::Name;

// The tree holds pointers to the base, whose views refer to the strings here.
struct Item : Name {
  std::string owned_key;
  std::string owned_nspace;
  std::string value;
};

int Compare(const void* left, const void* right) {
  const Name& a = *static_cast<const Name*>(left);
  const Name& b = *static_cast<const Name*>(right);
  if (a.rank != b.rank) return a.rank < b.rank ? -1 : 1;
  const int by_key = a.key.compare(b.key);
  return by_key != 0 ? by_key : a.nspace.compare(b.nspace);
}

Item* ItemAt(void* node) { return static_cast<Item*>(*static_cast<Name**>(node)); }

}  // namespace

PrivateStore::~PrivateStore() {
  tdestroy(root_, [](void* name) { delete static_cast<Item*>(static_cast<Name*>(name)); });
}

void PrivateStore::Set(const Name& name, std::string value) {
  auto item = std::make_unique<Item>();
  item->rank = name.rank;
  item->key = item->owned_key = name.key;
  item->nspace = item->owned_nspace = name.nspace;
  void* node = tsearch(static_cast<Name*>(item.get()), &root_, Compare);
  if (node == nullptr) return;
  Item* held = ItemAt(node) == item.get() ? item.release() : ItemAt(node);
  held->value = std::move(value);
}

const std::string* PrivateStore::Find(const Name& name) const {
  void* node = tfind(&name, &root_, Compare);
  return node == nullptr ? nullptr : &ItemAt(node)->value;
}

}  // namespace muster::shim
