// The text of PMI-1, the protocol that MPICH and its relatives speak over PMI_FD.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/base/dynamic_protocol.h"
#include "common/base/rank_map.h"

namespace muster::agent::pmi {

// What clients are told. MPICH 5 needs the limit on values to be even.
inline constexpr size_t kMaxNameBytes = 256;
inline constexpr size_t kMaxKeyBytes = 64;
inline constexpr size_t kMaxValueBytes = 1024;

// Its views point into the text that it was parsed from.
struct Request {
  // The value of the first field of that name; empty if there is none.
  std::string_view operator[](std::string_view name) const;

  std::string_view command;  // Empty if the text names none.
  std::vector<std::pair<std::string_view, std::string_view>> fields;
  size_t length = 0;  // Of its text, with the last newline.
};

// The request at the start of `text`, or nothing if it is not complete yet. A request is a line of
// NAME=VALUE words, or for spawn a block of NAME=VALUE lines from "mcmd=" to "endcmd".
std::optional<Request> Parse(std::string_view text);

// Adds the app of one block, and its data.
void AddSpawnBlock(const Request& block, local::Spawn& spawn);

// The value of PMI_process_mapping; nothing if it is too long for a client to read.
std::optional<std::string> ProcessMapping(const RankMap& map);

}  // namespace muster::agent::pmi
