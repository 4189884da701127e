// The text of PMI-1 and PMI-2, the protocols that MPICH and its relatives speak over PMI_FD.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/dynamic_protocol.h"
#include "common/base/rank_map.h"

namespace muster::agent::pmi {

// What clients are told. MPICH 5 needs the limit on values to be even.
inline constexpr size_t kMaxNameBytes = 256;
inline constexpr size_t kMaxKeyBytes = 64;
inline constexpr size_t kMaxValueBytes = 1024;

using Fields = std::vector<std::pair<std::string, std::string>>;

struct Request {
  // The value of the first field of that name; empty if there is none.
  const std::string& operator[](std::string_view name) const;

  bool version_2 = false;
  std::string command;  // Empty if the text names none.
  Fields fields;
  size_t length = 0;  // Of its text.
};

// The request at the start of `text`, or nothing if it is not complete yet. In PMI-1 it is a line
// of NAME=VALUE words, or for spawn a block of such lines from "mcmd=" to "endcmd". In PMI-2 it is
// a length in six characters, and then fields that each end in a semicolon.
std::optional<Request> Parse(std::string_view text);

// `name` is that of the reply in PMI-1; in PMI-2 it follows from the request's.
std::string Success(const Request& request, std::string_view name, const Fields& fields);
std::string Failure(const Request& request, std::string_view name, std::string_view reason);

// Adds the apps of one request, and its data.
void AddToSpawn(const Request& request, local::Spawn& spawn);

// The value of PMI_process_mapping; nothing if it is too long for a client to read.
std::optional<std::string> ProcessMapping(const RankMap& map);

}  // namespace muster::agent::pmi
