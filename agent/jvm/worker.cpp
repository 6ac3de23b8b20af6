#include "agent/jvm/worker.hpp"

#include <pthread.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <utility>

#include "agent/core/signal_mask.hpp"

namespace tailfin::jvm {
namespace {

// Stored once the semaphores are ready; HasWorker loads it before anybody uses them.
constinit std::atomic<pid_t> worker_process{0};
constinit std::atomic<Job*> listed{nullptr};  // Post pushes; the worker takes all at once.
constinit sem_t asked{};
constinit sem_t done{};

}  // namespace

void StartWorker(JavaVM* java) {
  sem_init(&asked, 0, 0);
  sem_init(&done, 0, 0);
  // Below the size of a huge page, so that it costs only the pages that are touched.
  constexpr size_t kStackSize = 1 << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackSize);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  const agent::SignalsBlocked inherited;
  const auto serve = [](void* vm) -> void* { Job::Serve(static_cast<JavaVM*>(vm)); };
  pthread_t thread;
  if (pthread_create(&thread, &attributes, serve, java) == 0) worker_process = getpid();
  pthread_attr_destroy(&attributes);
}

bool HasWorker() { return worker_process == getpid(); }

void Job::Post() {
  if (!HasWorker()) return;
  ++asked_;
  if (is_listed_.exchange(true)) return;
  next_ = listed;
  while (!listed.compare_exchange_weak(next_, this)) {
  }
  sem_post(&asked);
}

bool Job::RunAndWait(int seconds) {
  if (!HasWorker()) return false;
  timespec deadline{};
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  deadline.tv_sec += seconds;
  const uint64_t ticket = asked_ + 1;
  Post();
  while (done_ < ticket) {
    if (sem_clockwait(&done, CLOCK_MONOTONIC, &deadline) != 0 && errno != EINTR) return false;
  }
  return true;
}

void Job::Serve(JavaVM* java) {
  char name[] = "tailfin-worker";
  prctl(PR_SET_NAME, name);
  JavaVMAttachArgs arguments{JNI_VERSION_1_6, name, nullptr};
  for (;;) {
    if (sem_wait(&asked) != 0) continue;
    for (Job* next = listed.exchange(nullptr); next != nullptr;) {
      Job& job = *std::exchange(next, next->next_);
      job.is_listed_ = false;
      const uint64_t ticket = job.asked_;
      void* jni = nullptr;
      if (java->AttachCurrentThreadAsDaemon(&jni, &arguments) == JNI_OK) {
        job.run_(static_cast<JNIEnv*>(jni));
        java->DetachCurrentThread();
      }
      job.done_ = ticket;
      // One token is enough, and most runs have no waiter.
      sem_trywait(&done);
      sem_post(&done);
    }
  }
}

}  // namespace tailfin::jvm
