// The size of new threads' stacks. glibc takes it from `ulimit -s`, which users raise to a gigabyte
// for their Fortran programs. Under `ulimit -v`, a thread or two then use up the address space.
#pragma once

#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>

namespace muster {

// For Muster's own programs, and the libraries in them. The limits stay as they are, for the ranks.
inline void KeepThreadsSmall() {
  constexpr size_t kStackBytes = 2 << 20;  // What glibc gives a thread if there is no limit.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
  // malloc would reserve 64 MiB for each thread.
  if (rlimit space{}; getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY)
    mallopt(M_ARENA_MAX, 1);
}

// As pthread_create, for a thread within a user's program. Its stack also holds that program's
// thread-local variables, and runs its callbacks.
inline int StartGuestThread(pthread_t& thread, void* (*run)(void*), void* argument) {
  constexpr size_t kLargestStackBytes = 64 << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  size_t usual = 0;
  pthread_attr_getstacksize(&attributes, &usual);
  if (usual > kLargestStackBytes) pthread_attr_setstacksize(&attributes, kLargestStackBytes);
  const int error = pthread_create(&thread, &attributes, run, argument);
  pthread_attr_destroy(&attributes);
  // Those variables may not fit.
  return error == 0 ? 0 : pthread_create(&thread, nullptr, run, argument);
}

}  // namespace muster
