// libFuzzer's way into the target that --target=NAME picks. It leaves flags with two dashes to us.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>

#include "tests/fuzz/targets.h"

namespace muster::fuzz {
namespace {

struct Target {
  const char* name;
  void (*run)(std::string_view input);
};

constexpr Target kTargets[] = {
    {"app_file", AppFile},    {"frames", Frames}, {"host_file", HostFile}, {"messages", Messages},
    {"placement", Placement}, {"pmi", Pmi},       {"rank_file", RankFile}, {"unpack", Unpack}};

const Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  for (const char* word : std::span(*argv, *argc)) {
    for (const Target& target : kTargets) {
      if (word == std::string("--target=") + target.name) chosen = &target;
    }
  }
  if (chosen != nullptr) return 0;
  std::fputs("--target=NAME needs one of:", stderr);
  for (const Target& target : kTargets) std::fprintf(stderr, " %s", target.name);
  std::fputs("\n", stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}

}  // namespace muster::fuzz
