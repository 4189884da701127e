// print_lines crash | hang
//
// Prints four lines through the C library, and never flushes them.

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char** argv) {
  for (int line = 1; line <= 4; ++line) printf("line %d\n", line);
  if (argc > 1 && strcmp(argv[1], "crash") == 0) raise(SIGSEGV);
  for (;;) pause();
}
