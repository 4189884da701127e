// The encoding of messages that stay on one node: the local socket and the keeper link. The shim
// and the keeper cannot carry Protocol Buffers, hence this.
//
// Numbers are in the machine's byte order; strings and vectors follow a 32-bit count. A struct
// lists its members in a static `Fields`, and is their concatenation:
//
//   struct Greeting {
//     uint32_t version;
//     std::string name;
//     static auto Fields(auto& m) { return std::tie(m.version, m.name); }
//   };
//
// Decode ignores bytes after the last field, so a later version may add fields at the end.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

namespace muster {

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <class T>
concept Composite = requires(T& value) {
  T::Fields(value);
};

// Appends to a string.
class Encoder {
 public:
  explicit Encoder(std::string& out) : out_(out) {}

  void PutRaw(const void* data, size_t bytes) {
    out_.append(static_cast<const char*>(data), bytes);
  }

  template <Scalar T>
  void Put(T value) {
    PutRaw(&value, sizeof value);
  }

  void Put(std::string_view text) {
    constexpr size_t kLaterFieldBytes = 64;  // Without room for them, a long text is copied twice.
    out_.reserve(out_.size() + text.size() + kLaterFieldBytes);
    Put(static_cast<uint32_t>(text.size()));
    out_.append(text);
  }

  template <class T>
  void Put(const std::vector<T>& items) {
    Put(static_cast<uint32_t>(items.size()));
    for (const T& item : items) Put(item);
  }

  template <Composite T>
  void Put(const T& value) {
    std::apply([&](const auto&... field) { (Put(field), ...); }, T::Fields(value));
  }

 private:
  std::string& out_;
};

// Reads untrusted bytes. After the first shortfall `ok` is false and every read does nothing. No
// count makes it allocate before the bytes that it promises have been seen.
class Decoder {
 public:
  explicit Decoder(std::string_view in) : in_(in) {}

  bool ok() const { return ok_; }
  size_t remaining() const { return in_.size(); }
  void Fail() { ok_ = false; }

  std::string_view TakeRaw(size_t bytes) {
    if (bytes > in_.size()) Fail();
    if (!ok_) return {};
    const std::string_view taken = in_.substr(0, bytes);
    in_.remove_prefix(bytes);
    return taken;
  }

  template <Scalar T>
  void Get(T& value) {
    const std::string_view raw = TakeRaw(sizeof value);
    if (ok_) std::memcpy(&value, raw.data(), sizeof value);
  }

  void Get(bool& value) { value = Take<uint8_t>() != 0; }

  // The view points into the input.
  void Get(std::string_view& text) { text = TakeRaw(Take<uint32_t>()); }

  void Get(std::string& text) { text = Take<std::string_view>(); }

  template <class T>
  void Get(std::vector<T>& items) {
    for (auto count = Take<uint32_t>(); count > 0 && ok_; --count) Get(items.emplace_back());
  }

  template <Composite T>
  void Get(T& value) {
    std::apply([&](auto&... field) { (Get(field), ...); }, T::Fields(value));
  }

  template <class T>
  T Take() {
    T value{};
    Get(value);
    return value;
  }

 private:
  std::string_view in_;
  bool ok_ = true;
};

template <class T>
std::string Encode(const T& value) {
  std::string out;
  Encoder(out).Put(value);
  return out;
}

template <class T>
std::optional<T> Decode(std::string_view bytes) {
  Decoder decoder(bytes);
  T value = decoder.Take<T>();
  if (!decoder.ok()) return std::nullopt;
  return value;
}

}  // namespace muster
