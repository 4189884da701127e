#include "cli/descriptors.h"

#include <vector>

namespace {

// The addresses of tables, which are all that a constructor of AddDescriptorsRunner is given.
std::vector<const void*>& Tables() {
  static auto* const tables = new std::vector<const void*>;
  return *tables;
}

}  // namespace

void RunConstructor(void* runner, const void* table) asm("__real_" MUSTER_DESCRIPTOR_RUNNER);
void DeferConstructor(void* runner, const void* table) asm("__wrap_" MUSTER_DESCRIPTOR_RUNNER);

void DeferConstructor(void* /*runner*/, const void* table) { Tables().push_back(table); }

void muster::cli::RegisterDescriptors() {
  char runner = 0;  // It has no members.
  for (const void* table : Tables()) RunConstructor(&runner, table);
}
