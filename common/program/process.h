// What muster and musterd do first, and last.
#pragma once

namespace muster {

// Undoes what a caller may have left us that the rest of the program should not have to think of.
void NormaliseProcess();

// Exits without the libraries' destructors, under which gRPC's threads would go on running.
[[noreturn]] void Exit(int status);

}  // namespace muster
