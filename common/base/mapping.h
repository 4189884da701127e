// Ownership of one shared mapping of a file.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <utility>

namespace muster {

class Mapping {
 public:
  Mapping() = default;
  // Empty, with errno set, on failure.
  Mapping(int fd, size_t bytes, int protection) {
    Adopt(mmap(nullptr, bytes, protection, MAP_SHARED, fd, 0), bytes);
  }
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping() {
    if (data_ != nullptr) munmap(data_, size_);
  }

  explicit operator bool() const { return data_ != nullptr; }
  char* data() const { return data_; }
  size_t size() const { return size_; }

  // May move the mapping. On failure it stays as it was.
  bool Resize(size_t bytes) { return Adopt(mremap(data_, size_, bytes, MREMAP_MAYMOVE), bytes); }

 private:
  bool Adopt(void* address, size_t bytes) {
    if (address == MAP_FAILED) return false;
    data_ = static_cast<char*>(address);
    size_ = bytes;
    return true;
  }

  char* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace muster
