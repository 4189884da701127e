#include "agent/local/pmi_wire.h"

#include <algorithm>

#include "common/text.h"

namespace muster::agent::pmi {
namespace {

constexpr size_t kNone = std::string_view::npos;

// MPICH 4 takes room for a name, a key and the words around them off the limit that it is told.
constexpr size_t kMaxReadableValueBytes = kMaxValueBytes - kMaxNameBytes - kMaxKeyBytes - 31;

// Clients escape nothing, so a piece without '=' can only be more of the value before it.
void AddFields(std::string_view text, char separator, Request& request) {
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(text.size(), piece.size() + 1));
    if (const size_t equals = piece.find('='); equals != kNone) {
      request.fields.emplace_back(piece.substr(0, equals), piece.substr(equals + 1));
    } else if (!piece.empty() && !request.fields.empty()) {
      std::string_view& value = request.fields.back().second;
      value = {value.data(), piece.data() + piece.size()};
    }
  }
}

}  // namespace

std::string_view Request::operator[](std::string_view name) const {
  for (const auto& [field, value] : fields) {
    if (field == name) return value;
  }
  return {};
}

std::optional<Request> Parse(std::string_view text) {
  const bool is_block = text.starts_with("mcmd=");
  const std::string_view terminator = is_block ? "\nendcmd\n" : "\n";
  const size_t end = text.find(terminator);
  if (end == kNone) return std::nullopt;
  Request request{.length = end + terminator.size()};
  AddFields(text.substr(0, end), is_block ? '\n' : ' ', request);
  request.command = request[is_block ? "mcmd" : "cmd"];
  return request;
}

void AddSpawnBlock(const Request& block, local::Spawn& spawn) {
  // No list is longer than the block has fields, whatever it claims.
  const auto number = [&](std::string_view field, size_t most) {
    return std::min<size_t>(std::strtoul(std::string(block[field]).c_str(), nullptr, 10), most);
  };
  const auto item = [&](std::string_view stem, size_t index) {
    return std::string(block[Cat(stem, index)]);
  };
  local::SpawnApp& app = spawn.apps.emplace_back();
  app.count = number("nprocs", UINT32_MAX);

  app.argv.emplace_back(block["execname"]);
  for (size_t i = 1; i <= number("argcnt", block.fields.size()); ++i)
    app.argv.push_back(item("arg", i));
  for (size_t i = 0; i < number("preput_num", block.fields.size()); ++i) {
    spawn.data.push_back({item("preput_key_", i), item("preput_val_", i)});
  }
  for (size_t i = 0; i < number("info_num", block.fields.size()); ++i) {
    const std::string key = item("info_key_", i);
    const std::string value = item("info_val_", i);
    if (key == "host" || key == "hosts") app.directives.push_back({"host", value});
    if (key == "path")
      app.environment.push_back({local::EnvironmentAction::kPrepend, "PATH", value});
    if (key == "wdir" || key == "hostfile") app.directives.push_back({key, value});
  }
  app.environment.push_back({local::EnvironmentAction::kSet, "PMI_SPAWNED", "1"});
}

std::optional<std::string> ProcessMapping(const RankMap& map) {
  std::string text = "(vector";
  for (const RankMap::Block& block : map.blocks()) {
    text += Cat(",(", block.first_node, ",", block.nodes, ",", block.ranks_each, ")");
    if (text.size() >= kMaxReadableValueBytes) return std::nullopt;
  }
  return text + ")";
}

}  // namespace muster::agent::pmi
