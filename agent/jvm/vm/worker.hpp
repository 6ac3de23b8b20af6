// Does JVM work for the link thread, which must not do it itself: its table of descriptors is
// private, and so is that of any thread it starts, while Java code needs the process's.
//
// Nothing else can make an idle JVM run our code, so a plain thread waits from the start. It is a
// thread of the JVM only while it has a job, and runs one job at a time. While the JVM refuses the
// thread, as when its heap is full, jobs stay listed and are tried again.
#pragma once

#include <jni.h>

#include <atomic>
#include <cstdint>

namespace tailfin::jvm {

// Call it once, on a thread of the JVM.
void StartWorker(JavaVM* java);
// False before the JVM is joined, and in a forked child.
bool HasWorker();

// A job must be a static object, since the worker may run it at any later time.
class Job {
 public:
  constexpr explicit Job(void (*run)(JNIEnv* jni)) : run_(run) {}

  // Any thread may post, and never waits. Requests that come before the job begins share one run.
  void Post();
  // The link thread calls it. It gives false if there is no worker, or if the run has not ended in
  // time, in which case the run goes on.
  bool RunAndWait(int seconds);

 private:
  friend void StartWorker(JavaVM* java);
  [[noreturn]] static void Serve(JavaVM* java);
  void List();
  bool TryToRun(JavaVM* java);

  void (*run_)(JNIEnv* jni);
  // Post counts and then lists the job; the worker unlists it and then reads the count, so no
  // request is missed.
  std::atomic<uint64_t> asked_{0};
  std::atomic<bool> is_listed_{false};
  std::atomic<uint64_t> done_{0};  // Stored by the worker before it wakes RunAndWait.
  Job* next_ = nullptr;
};

}  // namespace tailfin::jvm
