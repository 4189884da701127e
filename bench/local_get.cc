// Times PMIx_Get of 256 bytes that another rank on the node has posted. Run it on two ranks.

#include <benchmark/benchmark.h>
#include <pmix.h>

#include <string>

namespace {

pmix_proc_t peer;

void LocalGet(benchmark::State& state) {
  while (state.KeepRunning()) {
    pmix_value_t* value = nullptr;
    if (PMIx_Get(&peer, "card", nullptr, 0, &value) != PMIX_SUCCESS) std::abort();
    PMIX_VALUE_RELEASE(value);
  }
}
BENCHMARK(LocalGet);

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  std::string card(256, 'x');
  pmix_value_t value{.type = PMIX_BYTE_OBJECT, .data = {.bo = {card.data(), card.size()}}};
  if (PMIx_Init(&peer, nullptr, 0) != PMIX_SUCCESS) return 1;
  PMIx_Put(PMIX_GLOBAL, "card", &value);
  PMIx_Commit();
  PMIx_Fence(nullptr, 0, nullptr, 0);
  if (peer.rank++ == 0) benchmark::RunSpecifiedBenchmarks();
  PMIx_Fence(nullptr, 0, nullptr, 0);
  return PMIx_Finalize(nullptr, 0);
}
