// What a folder of agent/jvm/features implements. agent/parts.cpp lists the features.
#pragma once

#include <jvmti.h>

#include "agent/core/agent.hpp"
#include "agent/jvm/vm/metadata.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::jvm {

// A component that also has work in a JVM. The functions below are called on threads of the JVM.
class Feature : public agent::Component {
 public:
  // Called once, in the live phase, when classes and threads are being tracked. Configure may have
  // come before it, or not yet. What has been asked for by then must be in place when it returns.
  virtual void Join(JavaVM* java, JNIEnv* jni) = 0;
  // If false, Join is also called in a JVM whose internals the agent does not know. Nothing is
  // tracked there, and the VM's tables must not be read.
  virtual bool NeedsInternals() const { return true; }

  // These three may come before Join.
  // Called for each class as it is prepared, and for those that were prepared before the agent
  // came.
  virtual void OnClassPrepared(jvmtiEnv* /*jvmti*/, JNIEnv* /*jni*/, jclass /*mirror*/,
                               const VmClass& /*klass*/) {}
  // Each is called on the thread itself, while CurrentJavaThread knows it.
  virtual void OnThreadStarted() {}
  virtual void OnThreadEnding() {}

  // A concurrent collector has finished with every object that was allocated before `time`. The
  // calling thread is the collector's, and must not use JNI.
  virtual void OnHeapExamined(wire::Ticks /*time*/) {}
  // A collection has left this share of the largest heap in use. The same holds for its thread.
  virtual void OnHeapCollected(double /*share*/) {}
  // The calling thread is about to get an OutOfMemoryError for the Java heap.
  virtual void OnHeapExhausted(JNIEnv* /*jni*/) {}
  virtual void OnVmDeath() {}

  Feature* next_feature = nullptr;

 protected:
  ~Feature() = default;
};

// For agent/parts.cpp. It adds the feature as a component too. Features are called in the order in
// which they were added.
void AddFeature(Feature& feature);

// The list is complete before any thread of a JVM reads it.
inline constinit Feature* first_feature = nullptr;

template <class Visit>
void ForEachFeature(const Visit& visit) {
  for (Feature* feature = first_feature; feature != nullptr; feature = feature->next_feature) {
    visit(*feature);
  }
}

}  // namespace tailfin::jvm
