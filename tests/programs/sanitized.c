// A program that is built with AddressSanitizer.

#include <stdio.h>

int main(void) { return puts("clean") == EOF; }
