// Tells a thread, in a signal handler too, which Java thread it is.
#pragma once

#include <jvmti.h>

#include <atomic>
#include <optional>
#include <string>

#include "agent/jvm/vm/vm_structs.hpp"

namespace tailfin::jvm {

struct ThreadRecord {
  Address vm_thread = 0;  // HotSpot's JavaThread.
  Address stack_base = 0, stack_size = 0;
  uint64_t id = 0;
  pid_t os_id = 0;
  std::string name;                // The last that the thread has given itself, or its first.
  std::atomic<bool> ended{false};  // Only ever a hint against a reused address, so relaxed.
};

// Null on a thread that runs no Java code, such as those of the compilers and the collector.
const ThreadRecord* CurrentJavaThread();

// Call it once, in the live phase, before any of the others. Gives false if the agent cannot
// identify this JVM's threads.
bool InitializeJavaThreads(jvmtiEnv* jvmti, JNIEnv* jni);
// Call it once, after the callbacks have been enabled.
void TrackRunningThreads(jvmtiEnv* jvmti, JNIEnv* jni);

struct ThreadIdentity {
  uint64_t id;
  std::string name;
  Address vm_thread = 0;  // Only from FindThreadByOsId.
};

// Both search the platform threads, also those that have ended lately. They take a lock.
std::optional<ThreadIdentity> FindThreadById(uint64_t id);
// The thread whose JavaThread or stack was at `address` at that time, in the stream's ticks.
std::optional<ThreadIdentity> FindThreadByAddress(Address address, uint64_t time);
// Only among those that live.
std::optional<ThreadIdentity> FindThreadByOsId(pid_t os_id);

// These read any thread's present values. The first gives 0 once the thread has ended.
Address VmThreadOf(JNIEnv* jni, jthread thread);
uint64_t JavaIdOf(JNIEnv* jni, jthread thread);
std::string JavaNameOf(JNIEnv* jni, jthread thread);

void JNICALL OnThreadStart(jvmtiEnv* jvmti, JNIEnv* jni, jthread thread);
void JNICALL OnThreadEnd(jvmtiEnv* jvmti, JNIEnv* jni, jthread thread);

}  // namespace tailfin::jvm
