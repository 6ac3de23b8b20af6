// Watches sampled Java objects, and keeps those that outlive a collection in the live table.
//
// They are looked at as a pause ends. So no thread is needed, and the table is up to date even if
// the next thing to happen is an OutOfMemoryError or a SIGKILL.
#pragma once

#include "agent/jvm/features/heap/weak_object.hpp"
#include "format/wire/live_objects.hpp"

namespace tailfin::jvm {

// One thread at a time. Stopping drops the references, and leaves the table as it is unless it
// `forgets`.
void StartWatchingObjects();
void StopWatchingObjects(JNIEnv* jni, bool forgets);
// From any thread, with or without a JVM.
void FreezeSurvivors();

// Call it inside the write that announced the object. It gives a reference that the caller must
// release, or an empty one.
WeakObject WatchObject(WeakObject reference, const wire::SampledObject& object, uint64_t weight);

// At the end of each pause of the collector.
void FindSurvivors();
// The same at the end of a concurrent cycle of the whole heap.
void FindSurvivorsOfCycle(wire::Ticks began);

}  // namespace tailfin::jvm
