// How the library has come into its process.
#pragma once

namespace tailfin::agent {

struct LoadMode {
  bool is_loaded_with_program = false;  // Preloaded or linked, and not opened later.
  bool is_before_libc = false;  // So calls of libc's functions reach the hooks by themselves.
  bool has_own_events = false;  // The program is linked to it, or is about to create a JVM.
};

// Call it in the library's constructor.
LoadMode FindLoadMode();
const char* OwnLibraryPath();

}  // namespace tailfin::agent
