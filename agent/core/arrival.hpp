// How the library has come into its process.
#pragma once

namespace tailfin::agent {

struct Arrival {
  bool is_with_program = false;  // Preloaded or linked. Otherwise somebody has opened it later.
  bool is_before_libc = false;   // So calls of libc's functions reach the hooks by themselves.
  bool has_own_events = false;   // The program is linked to it, or is about to create a JVM.
};

// In the library's constructor.
Arrival FindArrival();
const char* OwnLibraryPath();

}  // namespace tailfin::agent
