// Puts classes of the agent's own, such as the hooks that rewritten code calls, into the JVM.
#pragma once

#include <jvmti.h>

#include <span>

// Declares NAME_begin and NAME_end around the bytes of the file at PATH.
#define TAILFIN_EMBED_CLASS(NAME, PATH)                                                            \
  asm(".pushsection .rodata\n" #NAME "_begin: .incbin \"" PATH "\"\n" #NAME "_end:\n.popsection"); \
  extern "C" [[gnu::visibility("hidden")]] const jbyte NAME##_begin[];                             \
  extern "C" [[gnu::visibility("hidden")]] const jbyte NAME##_end[]

namespace tailfin::jvm {

// Registers the natives of a class; false if that fails.
using BindNatives = bool (*)(jvmtiEnv* jvmti, JNIEnv* jni, jclass klass);

// Defines a class of the package java.lang, and initializes it. It replaces the callbacks of
// `jvmti`.
bool DefineClassWithNatives(jvmtiEnv* jvmti, JNIEnv* jni, const char* name,
                            std::span<const jbyte> bytes, BindNatives bind);

}  // namespace tailfin::jvm
