#include "common/text.h"

#include <absl/strings/escaping.h>
#include <utf8.h>

#include <iterator>

namespace muster {
namespace {

constexpr uint32_t kEscapeBase = 0xf700;

bool IsEscape(uint32_t code) { return code >= kEscapeBase + 0x80 && code <= kEscapeBase + 0xff; }

void AppendEscaped(std::string_view bytes, std::string& out) {
  for (const unsigned char byte : bytes) utf8::append(kEscapeBase + byte, std::back_inserter(out));
}

// Builds a string from what `rewrite` makes of each character, and `stray` of each byte that is not
// part of one.
std::string Rewrite(std::string_view in, auto rewrite, auto stray) {
  std::string out;
  out.reserve(in.size());
  for (const char* next = in.begin(); next != in.end();) {
    for (const char* invalid = utf8::find_invalid(next, in.end()); next != invalid;) {
      const char* first = next;
      const uint32_t code = utf8::unchecked::next(next);
      rewrite(code, std::string_view(first, next), out);
    }
    if (next != in.end()) stray(std::string_view(next++, 1), out);
  }
  return out;
}

}  // namespace

std::string ToText(std::string_view bytes) {
  const auto keep = [](uint32_t code, std::string_view own, std::string& out) {
    IsEscape(code) ? AppendEscaped(own, out) : void(out += own);
  };
  return Rewrite(bytes, keep, AppendEscaped);
}

std::string FromText(std::string_view text) {
  const auto unescape = [](uint32_t code, std::string_view own, std::string& out) {
    IsEscape(code) ? out += static_cast<char>(code - kEscapeBase) : out += own;
  };
  return Rewrite(text, unescape, [](std::string_view byte, std::string& out) { out += byte; });
}

std::string Printable(std::string_view text) {
  const auto show = [](std::string_view own, std::string& out) {
    out += absl::CHexEscape(std::string(own));
  };
  const auto keep = [&](uint32_t code, std::string_view own, std::string& out) {
    code < 0x20 || (code >= 0x7f && code < 0xa0) ? show(own, out) : void(out += own);
  };
  return Rewrite(FromText(text), keep, show);
}

std::string Count(uint64_t number, std::string_view noun) {
  return Cat(number, " ", noun, number == 1 ? "" : "s");
}

}  // namespace muster
