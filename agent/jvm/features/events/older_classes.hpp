// Gives event hooks to the classes that were loaded while the load hook was off.
//
// Nothing is done until the application has an event class. Then the loaded classes are searched
// once, and those that call a known event class are retransformed. Those whose calls may be to an
// event class that is yet to load wait for it. Retransforming discards compiled code, so it is done
// only for an explicit --events.
#pragma once

#include <jvmti.h>
#include <unistd.h>

#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace tailfin::jvm {

// Whether a class that could commit an event has been loaded, if not yet prepared.
bool HasApplicationClasses(jvmtiEnv* jvmti, JNIEnv* jni);

class OlderClasses {
 public:
  // These three are for any thread.
  void NoteUnhookedClasses();
  void NoteEventClass(jvmtiEnv* jvmti, JNIEnv* jni, jclass klass);
  bool HasWork();

  // On the worker.
  void Work(JavaVM* java, JNIEnv* jni);
  // In place of all that, before the application runs: hooks every class that may call an event.
  void HookAll(JavaVM* java, JNIEnv* jni);

 private:
  using Names = std::set<std::string>;

  struct Caller {
    jweak klass;
    Names owners;
  };

  bool MakeEnvironment(JavaVM* java);
  void Search(JNIEnv* jni, Names& event_classes);
  void HookCallersOf(JNIEnv* jni, const Names& event_classes, useconds_t rest);

  std::mutex mutex_;  // Guards the next four. Nothing is asked of the JVM under it.
  bool has_event_classes_ = false;
  bool is_search_due_ = false;
  bool has_waiting_callers_ = false;
  Names new_event_classes_;

  jvmtiEnv* jvmti_ = nullptr;
  std::vector<Caller> callers_;
};

}  // namespace tailfin::jvm
