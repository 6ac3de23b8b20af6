// The functions that the JDK's libraries import and export.
#pragma once

#include <cstdint>
#include <string_view>

namespace tailfin::jvm {

inline constexpr std::string_view kJvmLibrary = "/libjvm.so";

// Sends one library's calls of a function to `replacement`, and no other library's. Gives where
// they went before; null if it does not import the function, or that cannot be changed.
void* RedirectImport(std::string_view library, std::string_view name, void* replacement);
// Null if the JVM exports no such function.
void* FindJvmFunction(std::string_view name);
// What Runtime.maxMemory gives, or 0. Call it on a Java thread.
int64_t AskLargestHeap();

}  // namespace tailfin::jvm
