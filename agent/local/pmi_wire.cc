#include "agent/local/pmi_wire.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <map>
#include <span>

#include "common/spec/words.h"

namespace muster::agent::pmi {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kLengthDigits = 6;

// MPICH 4 takes room for a name, a key and the words around them off the limit that it is told.
constexpr size_t kMaxReadableValueBytes = kMaxValueBytes - kMaxNameBytes - kMaxKeyBytes - 31;

// Clients of PMI-1 escape nothing, so a piece without '=' can only be more of the value before it.
void AddFields(std::string_view text, char separator, Request& request) {
  std::string skipped;
  for (const std::string& piece : spec::Split(std::string(text), separator)) {
    skipped += separator;
    if (piece.find('=') != kNone) {
      const spec::Setting field(piece);
      request.fields.emplace_back(field.name, field.value);
    } else if (!piece.empty() && !request.fields.empty()) {
      request.fields.back().second += skipped + piece;
    }
    if (!piece.empty()) skipped.clear();
  }
}

// Two semicolons stand for one within a value.
void AddFieldsOfVersion2(std::string_view body, Request& request) {
  std::string piece;
  for (size_t at = 0; at < body.size(); ++at) {
    if (body[at] != ';' || body.substr(at).starts_with(";;")) {
      piece += body[at];
      at += body[at] == ';' ? 1 : 0;
      continue;
    }
    const spec::Setting field(std::exchange(piece, ""));
    request.fields.emplace_back(field.name, field.value);
  }
}

std::optional<Request> ParseVersion2(std::string_view text) {
  size_t length = 0;
  if (text.size() < kLengthDigits) return std::nullopt;
  if (!absl::SimpleAtoi(std::string(text.substr(0, kLengthDigits)), &length)) length = 0;
  if (text.size() < kLengthDigits + length) return std::nullopt;
  Request request{.version_2 = true, .length = kLengthDigits + length};
  AddFieldsOfVersion2(text.substr(kLengthDigits, length), request);
  request.command = request["cmd"];
  return request;
}

std::string Format(const Request& request, std::string_view name, int code, Fields fields) {
  fields.insert(fields.begin(), {"rc", Cat(code)});
  if (!request.version_2) {
    std::string line = Cat("cmd=", name);
    for (const auto& [field, value] : fields) line += Cat(" ", field, "=", value);
    return line + "\n";
  }
  if (!request["thrid"].empty()) fields.insert(fields.begin(), {"thrid", request["thrid"]});
  fields.insert(fields.begin(), {"cmd", request.command.substr(0, kMaxKeyBytes) + "-response"});
  std::string body;
  for (const auto& [field, value] : fields)
    body += Cat(field, "=", absl::StrReplaceAll(value, {{";", ";;"}}), ";");
  return absl::StrFormat("%6d%s", body.size(), body);
}

// What the fields of a spawn are called.
struct SpawnNames {
  const char* program;
  const char* ranks;
  const char* arguments;
  const char* argument;
  size_t first_argument;
  const char* infos;
  const char* info_key;
  const char* info_value;
  const char* data;
  const char* datum_key;
  const char* datum_value;
};
constexpr SpawnNames kOfVersion1 = {
    "execname",  "nprocs",     "argcnt",      "arg",        1, "info_num", "info_key_",
    "info_val_", "preput_num", "preput_key_", "preput_val_"};
constexpr SpawnNames kOfVersion2 = {"subcmd",       "maxprocs", "argc",    "argv",        0,
                                    "infokeycount", "infokey",  "infoval", "preputcount", "ppkey",
                                    "ppval"};

void AddBlock(std::span<const Fields::value_type> fields, const SpawnNames& names,
              local::Spawn& spawn) {
  const std::map<std::string_view, std::string_view> index(fields.begin(), fields.end());
  const auto value_of = [&](std::string_view name) {
    const auto found = index.find(name);
    return found == index.end() ? std::string() : std::string(found->second);
  };
  const auto number = [&](const char* field, size_t most) {
    return std::min<size_t>(std::strtoul(value_of(field).c_str(), nullptr, 10), most);
  };
  // No list is longer than the block has fields, whatever it claims.
  const auto length = [&](const char* field) { return number(field, index.size()); };
  const auto item = [&](const char* stem, size_t at) { return value_of(Cat(stem, at)); };
  for (size_t i = 0, count = length(names.data); i < count; ++i)
    spawn.data.push_back({item(names.datum_key, i), item(names.datum_value, i)});
  if (value_of(names.program).empty()) return;

  local::SpawnApp& app = spawn.apps.emplace_back();
  app.count = number(names.ranks, UINT32_MAX);
  app.argv.push_back(value_of(names.program));
  for (size_t i = 0, count = length(names.arguments); i < count; ++i)
    app.argv.push_back(item(names.argument, names.first_argument + i));
  for (size_t i = 0, count = length(names.infos); i < count; ++i) {
    const std::string key = item(names.info_key, i);
    const std::string value = item(names.info_value, i);
    if (key == "host" || key == "hosts") app.directives.push_back({"host", value});
    if (key == "wdir" || key == "hostfile") app.directives.push_back({key, value});
    if (key == "path")
      app.environment.push_back({local::EnvironmentAction::kPrepend, "PATH", value});
  }
  app.environment.push_back({local::EnvironmentAction::kSet, "PMI_SPAWNED", "1"});
}

// A client goes round the blocks until it has all ranks.
bool RepeatsAfter(const RankMap& map, size_t period) {
  const auto& blocks = map.blocks();
  for (size_t at = period; at < blocks.size(); ++at) {
    const RankMap::Block& first = blocks[at % period];
    const bool may_be_short = at + 1 == blocks.size();
    if (blocks[at].first_node != first.first_node || blocks[at].ranks_each != first.ranks_each ||
        (may_be_short ? blocks[at].nodes > first.nodes : blocks[at].nodes != first.nodes))
      return false;
  }
  return true;
}

}  // namespace

const std::string& Request::operator[](std::string_view name) const {
  static const auto* const none = new std::string;
  const auto found = std::ranges::find(fields, name, &Fields::value_type::first);
  return found == fields.end() ? *none : found->second;
}

// Each request says by its first character which it is, so an agent that starts afresh can tell.
std::optional<Request> Parse(std::string_view text) {
  if (!text.empty() && (text.front() == ' ' || absl::ascii_isdigit(text.front())))
    return ParseVersion2(text);
  const bool is_block = text.starts_with("mcmd=");
  const std::string_view terminator = is_block ? "\nendcmd\n" : "\n";
  const size_t end = text.find(terminator);
  if (end == kNone) return std::nullopt;
  Request request{.length = end + terminator.size()};
  AddFields(text.substr(0, end), is_block ? '\n' : ' ', request);
  request.command = request[is_block ? "mcmd" : "cmd"];
  return request;
}

std::string Success(const Request& request, std::string_view name, const Fields& fields) {
  return Format(request, name, 0, fields);
}

// MPICH 4 rejects a word without '=', so a reason is one word.
std::string Failure(const Request& request, std::string_view name, std::string_view reason) {
  constexpr size_t kMaxReasonBytes = 400;
  std::string word(reason.substr(0, kMaxReasonBytes));
  std::ranges::replace_if(
      word, [](unsigned char c) { return c <= ' '; }, '_');
  return Format(request, name, 1, {{request.version_2 ? "errmsg" : "msg", word}});
}

void AddToSpawn(const Request& request, local::Spawn& spawn) {
  if (!request.version_2) return AddBlock(request.fields, kOfVersion1, spawn);
  // Its commands follow each other in one message, with the same names for their fields.
  auto first = request.fields.begin();
  for (auto field = first; field != request.fields.end(); ++field) {
    if (field->first == kOfVersion2.program)
      AddBlock({std::exchange(first, field), field}, kOfVersion2, spawn);
  }
  AddBlock({first, request.fields.end()}, kOfVersion2, spawn);
}

std::optional<std::string> ProcessMapping(const RankMap& map) {
  std::string text = "(vector";
  size_t period = 0;
  for (const RankMap::Block& block : map.blocks()) {
    text += Cat(",(", block.first_node, ",", block.nodes, ",", block.ranks_each, ")");
    if (text.size() >= kMaxReadableValueBytes) return std::nullopt;
    if (RepeatsAfter(map, ++period)) break;
  }
  return text + ")";
}

}  // namespace muster::agent::pmi
