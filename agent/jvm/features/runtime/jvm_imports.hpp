#pragma once

#include <string_view>

namespace tailfin::jvm {

// Sends the JVM's own calls of a function of libc to `replacement`, and no other library's. Gives
// where they went before; null if the JVM does not import the function, or it cannot be changed.
void* RedirectJvmImport(std::string_view name, void* replacement);

}  // namespace tailfin::jvm
