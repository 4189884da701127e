// Memory that is handed to the caller. Callers release it with free(), so it comes from malloc.
#pragma once

#include <pmix_common.h>

#include <cstdlib>
#include <cstring>
#include <string_view>

namespace muster::shim {

// Zeroed; null for a count of zero.
template <class T>
T* Allocate(size_t count = 1) {
  return count == 0 ? nullptr : static_cast<T*>(std::calloc(count, sizeof(T)));
}

// With a NUL after it, which the bytes themselves may also hold.
inline char* CopyOut(std::string_view bytes) {
  char* copy = static_cast<char*>(std::malloc(bytes.size() + 1));
  if (copy != nullptr) copy[bytes.copy(copy, bytes.size())] = '\0';
  return copy;
}

inline std::string_view View(const char* text) { return text == nullptr ? "" : text; }

// For keys and namespaces, which fill their array without a NUL at worst.
inline std::string_view View(const char* text, size_t max_length) {
  return text == nullptr ? "" : std::string_view(text, strnlen(text, max_length));
}
inline std::string_view KeyView(const char* key) { return View(key, PMIX_MAX_KEYLEN); }
inline std::string_view NspaceView(const char* nspace) { return View(nspace, PMIX_MAX_NSLEN); }

// Fills an array of `max_length` + 1 characters, cutting `text` if it must.
inline void LoadText(char* array, size_t max_length, std::string_view text) {
  text = text.substr(0, max_length);
  if (!text.empty()) std::memmove(array, text.data(), text.size());
  std::memset(array + text.size(), 0, max_length + 1 - text.size());
}

inline pmix_proc_t MakeProc(std::string_view nspace, pmix_rank_t rank) {
  pmix_proc_t proc{.rank = rank};
  LoadText(proc.nspace, PMIX_MAX_NSLEN, nspace);
  return proc;
}

}  // namespace muster::shim
