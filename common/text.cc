#include "common/text.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <array>
#include <bit>

namespace muster {
namespace {

constexpr char32_t kEscapeBase = 0xf700;

struct Character {
  char32_t code = 0;
  size_t length = 0;  // 0 if the bytes are not UTF-8.

  bool IsEscape() const { return code >= kEscapeBase + 0x80 && code <= kEscapeBase + 0xff; }
  bool IsControl() const { return code < 0x20 || (code >= 0x7f && code < 0xa0); }
};

Character FirstCharacter(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {lead, 1};
  const size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > bytes.size()) return {};
  char32_t code = lead & (0x7f >> length);
  for (const unsigned char next : bytes.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return {};
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::array<char32_t, 5> kLowestOfLength = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kLowestOfLength[length] || code > 0x10ffff || surrogate) return {};
  return {code, length};
}

// Builds a string from what `rewrite` makes of each character, or of each byte that is none.
std::string Rewrite(std::string_view in, auto rewrite) {
  std::string out;
  out.reserve(in.size());
  while (!in.empty()) {
    const Character character = FirstCharacter(in);
    const std::string_view bytes = in.substr(0, std::max<size_t>(character.length, 1));
    rewrite(character, bytes, out);
    in.remove_prefix(bytes.size());
  }
  return out;
}

}  // namespace

std::string ToText(std::string_view bytes) {
  return Rewrite(bytes, [](Character character, std::string_view own, std::string& out) {
    if (character.length > 0 && !character.IsEscape()) return void(out += own);
    for (const unsigned char byte : own) {
      const char32_t code = kEscapeBase + byte;
      out += static_cast<char>(0xe0 | code >> 12);
      out += static_cast<char>(0x80 | (code >> 6 & 0x3f));
      out += static_cast<char>(0x80 | (code & 0x3f));
    }
  });
}

std::string FromText(std::string_view text) {
  return Rewrite(text, [](Character character, std::string_view own, std::string& out) {
    if (!character.IsEscape()) return void(out += own);
    out += static_cast<char>(character.code - kEscapeBase);
  });
}

std::string Printable(std::string_view text) {
  return Rewrite(FromText(text), [](Character character, std::string_view own, std::string& out) {
    if (!character.IsControl()) return void(out += own);
    out += absl::CHexEscape(std::string(own));
  });
}

std::string Count(uint64_t number, std::string_view noun) {
  return Cat(number, " ", noun, number == 1 ? "" : "s");
}

}  // namespace muster
