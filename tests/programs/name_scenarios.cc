// Publish, lookup and unpublish.

#include <unistd.h>

#include <array>
#include <semaphore>

#include "tests/programs/probe.h"

namespace probe {
namespace {

pmix_status_t Publish(const std::string& key, const std::string& value, Infos how = {}) {
  how.push_back(Text(key.c_str(), value));
  return PMIx_Publish(how.data(), how.size());
}

// "RANK VALUE", or the name of the error.
std::string Lookup(const std::string& key, const Infos& how = {}) {
  pmix_pdata_t found{};
  key.copy(found.key, PMIX_MAX_KEYLEN);
  const pmix_status_t status = PMIx_Lookup(&found, 1, how.data(), how.size());
  if (status != PMIX_SUCCESS) return PMIx_Error_string(status);
  std::string text = std::to_string(found.proc.rank) + " " + TextOf(found.value);
  PMIx_Value_destruct(&found.value);
  return text;
}

pmix_status_t Unpublish(std::string key) {
  std::array<char*, 2> keys = {key.data(), nullptr};
  return PMIx_Unpublish(keys.data(), nullptr, 0);
}

pmix_info_t Range(pmix_data_range_t range) { return Typed(PMIX_RANGE, &range, PMIX_DATA_RANGE); }
pmix_info_t Until(pmix_persistence_t end) { return Typed(PMIX_PERSISTENCE, &end, PMIX_PERSIST); }

}  // namespace

void Names(const Arguments& /*arguments*/) {
  if (self.rank == 0) {
    EXPECT(Publish("session", "s") == PMIX_SUCCESS);
    EXPECT(Publish("session", "again") == PMIX_ERR_DUPLICATE_KEY);
    EXPECT(Publish("job", "j", {Range(PMIX_RANGE_NAMESPACE)}) == PMIX_SUCCESS);
    EXPECT(Publish("node", "n", {Range(PMIX_RANGE_LOCAL)}) == PMIX_SUCCESS);
    EXPECT(Publish("own", "o", {Range(PMIX_RANGE_PROC_LOCAL)}) == PMIX_SUCCESS);
    const pmix_info_t number = Info("number", 7);
    EXPECT(PMIx_Publish(&number, 1) == PMIX_SUCCESS);
    EXPECT(Publish("huge", std::string(2 << 20, 'x')) == PMIX_ERR_BAD_PARAM);
    EXPECT(Lookup("never", {Flag(PMIX_WAIT), Info(PMIX_TIMEOUT, 1)}) == "PMIX_ERR_TIMEOUT");
  }
  EXPECT(Lookup("number", {Flag(PMIX_WAIT)}) == "0 PMIX_INT");
  EXPECT(Lookup("session") == "0 s" && Lookup("job") == "0 j");
  EXPECT((Lookup("node") == "0 n") == SharesNodeWith(0));
  EXPECT((Lookup("own") == "0 o") == (self.rank == 0));
  EXPECT(Lookup("never") == "PMIX_ERR_NOT_FOUND");
  if (self.rank != 0) EXPECT(Unpublish("session") == PMIX_ERR_NOT_FOUND);
  Fence();
  if (self.rank == 0) EXPECT(Unpublish("session") == PMIX_SUCCESS);
  Fence();
  EXPECT(Lookup("session") == "PMIX_ERR_NOT_FOUND");

  if (self.rank == size - 1)
    return EXPECT(Publish("brief", "b", {Until(PMIX_PERSIST_PROC)}) == PMIX_SUCCESS);
  EXPECT(PMIx_Fence(nullptr, 0, nullptr, 0) == PMIX_ERR_UNREACH);  // It has published, and gone.
  while (Lookup("brief") != "PMIX_ERR_NOT_FOUND") usleep(2000);
}

// Fifty lookups of each rank wait for one value. Those that miss it get the next.
void FirstRead(const Arguments& /*arguments*/) {
  constexpr int kWaiters = 50;
  static std::atomic<int> firsts = 0;
  static std::counting_semaphore<> answered(0);
  std::string key = "prize" + std::to_string(self.rank);
  std::array<char*, 2> keys = {key.data(), nullptr};
  const pmix_info_t wait = Flag(PMIX_WAIT);
  const auto done = [](pmix_status_t status, pmix_pdata_t* found, size_t /*count*/,
                       void* /*data*/) {
    EXPECT(status == PMIX_SUCCESS);
    if (TextOf(found->value) == "first") ++firsts;
    answered.release();
  };
  for (int i = 0; i < kWaiters; ++i)
    EXPECT(PMIx_Lookup_nb(keys.data(), &wait, 1, done, nullptr) == PMIX_SUCCESS);
  EXPECT(Publish(key, "first", {Until(PMIX_PERSIST_FIRST_READ)}) == PMIX_SUCCESS);
  answered.acquire();
  EXPECT(Publish(key, "second") == PMIX_SUCCESS);
  for (int i = 1; i < kWaiters; ++i) answered.acquire();
  EXPECT(firsts == 1);
}

// get|lookup: rank 0 waits for what rank 1 never gives.
void Starve(const Arguments& arguments) {
  if (self.rank != 0) return Pause("/never");
  arguments.at(0) == "get" ? Get(Peer(1), "card") : Lookup("ocean", {Flag(PMIX_WAIT)});
}

// KEY: prints its value, once it has one.
void AwaitName(const Arguments& arguments) {
  pmix_pdata_t name{};
  arguments.at(0).copy(name.key, PMIX_MAX_KEYLEN);
  const pmix_info_t wait = Flag(PMIX_WAIT);
  EXPECT(PMIx_Lookup(&name, 1, &wait, 1) == PMIX_SUCCESS);
  std::puts(TextOf(name.value).c_str());
  PMIx_Value_destruct(&name.value);
}

// The first app's names end with it or later, as rank 1, which is another app, sees.
void Lifetimes(const Arguments& /*arguments*/) {
  if (self.rank == 0) {
    EXPECT(Publish("app", "a", {Until(PMIX_PERSIST_APP)}) == PMIX_SUCCESS);
    EXPECT(Publish("session", "s", {Until(PMIX_PERSIST_SESSION)}) == PMIX_SUCCESS);
    EXPECT(Publish("lasting", "l", {Until(PMIX_PERSIST_INDEF), Range(PMIX_RANGE_GLOBAL)}) ==
           PMIX_SUCCESS);
  }
  Fence();
  EXPECT(Lookup("app") == "0 a");
  Fence();
  if (self.rank == 0) return;
  while (Lookup("app") != "PMIX_ERR_NOT_FOUND") usleep(2000);
  EXPECT(Lookup("session") == "0 s");
}

}  // namespace probe
