#include "agent/jvm_trace/worker.hpp"

#include <pthread.h>
#include <sys/prctl.h>

#include "agent/core/signal_mask.hpp"

namespace tailfin::jvm {

bool Worker::Start(JavaVM* java, Job job) {
  java_ = java;
  job_ = job;
  sem_init(&asked_, 0, 0);
  sem_init(&done_, 0, 0);
  // Below the size of a huge page, so that it costs only the pages that are touched.
  constexpr size_t kStackSize = 1 << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackSize);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  const agent::SignalsBlocked inherited;
  const auto serve = [](void* worker) -> void* {
    static_cast<Worker*>(worker)->Serve();
    return nullptr;
  };
  pthread_t thread;
  const bool started = pthread_create(&thread, &attributes, serve, this) == 0;
  pthread_attr_destroy(&attributes);
  return started;
}

bool Worker::RunAndWait(int seconds) {
  timespec deadline{};
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  deadline.tv_sec += seconds;
  sem_post(&asked_);
  for (++unanswered_; unanswered_ > 0;) {
    if (sem_clockwait(&done_, CLOCK_MONOTONIC, &deadline) == 0) {
      --unanswered_;
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

void Worker::Serve() {
  char name[] = "tailfin-tracer";
  prctl(PR_SET_NAME, name);
  JavaVMAttachArgs arguments{JNI_VERSION_1_6, name, nullptr};
  for (;;) {
    if (sem_wait(&asked_) != 0) continue;
    void* jni = nullptr;
    if (java_->AttachCurrentThreadAsDaemon(&jni, &arguments) == JNI_OK) {
      job_(static_cast<JNIEnv*>(jni));
      java_->DetachCurrentThread();
    }
    sem_post(&done_);
  }
}

}  // namespace tailfin::jvm
