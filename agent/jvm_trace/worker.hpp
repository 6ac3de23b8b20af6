// Does JVM work for the link thread, which must not do it itself: its table of descriptors is
// private, and so is that of any thread it starts, while Java code needs the process's.
//
// Nothing else can make an idle JVM run our code, so a plain thread waits from the start. It is a
// thread of the JVM only while it has a job.
#pragma once

#include <jni.h>
#include <semaphore.h>

#include <cstdint>

namespace tailfin::jvm {

class Worker {
 public:
  using Job = void (*)(JNIEnv* jni);

  // Once, on a thread of the JVM.
  bool Start(JavaVM* java, Job job);
  // Runs the job once more. False if it has not ended in time; it goes on then.
  bool RunAndWait(int seconds);

 private:
  void Serve();

  JavaVM* java_ = nullptr;
  Job job_ = nullptr;
  sem_t asked_{};
  sem_t done_{};
  uint64_t unanswered_ = 0;  // Only the link thread counts.
};

}  // namespace tailfin::jvm
