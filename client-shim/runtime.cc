// The little of the C++ runtime that the standard library's templates call. The shim links no
// libstdc++, because the program that it is loaded into brings its own. These are not exported.
//
// So the shim may use strings, vectors, functions and mutexes, but not maps, streams, threads,
// make_shared, exceptions or local statics that need a guard. The linker refuses those.

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <new>
#include <string>

namespace {

[[noreturn]] void Die(const char* reason) {
  std::fprintf(stderr, "muster: libpmix: %s\n", reason);
  std::abort();
}

}  // namespace

void* operator new(std::size_t bytes) {
  void* memory = std::malloc(bytes == 0 ? 1 : bytes);
  if (memory == nullptr) Die("out of memory");
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

// NOLINTBEGIN(bugprone-reserved-identifier,readability-*): the names are libstdc++'s.
extern "C" void __cxa_pure_virtual() { Die("pure virtual call"); }

namespace std {
void __throw_bad_alloc() { Die("out of memory"); }
void __throw_bad_array_new_length() { Die("out of memory"); }
void __throw_bad_function_call() { Die("call of an empty function"); }
void __throw_length_error(const char* what) { Die(what); }
void __throw_logic_error(const char* what) { Die(what); }
void __throw_out_of_range_fmt(const char* what, ...) { Die(what); }
void __throw_system_error(int /*error*/) { Die("a mutex failed"); }
}  // namespace std
// NOLINTEND(bugprone-reserved-identifier,readability-*)
