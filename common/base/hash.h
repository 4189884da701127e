// FNV-1a, for hashes that are stored or shared and so must be the same in every build.
#pragma once

#include <cstdint>
#include <string_view>

namespace muster {

constexpr uint64_t StableHash(std::string_view bytes, uint64_t seed = 0) {
  constexpr uint64_t kPrime = 0x100000001b3;
  uint64_t hash = (0xcbf29ce484222325 ^ seed) * kPrime;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * kPrime;
  return hash;
}

}  // namespace muster
