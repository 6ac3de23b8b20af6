#include "agent/jvm/features/inspection/inspection.hpp"

#include <mutex>
#include <utility>

#include "agent/core/agent.hpp"
#include "agent/jvm/features/inspection/heap_census.hpp"
#include "agent/jvm/features/inspection/thread_list.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/worker.hpp"

namespace tailfin::jvm {
namespace {

// Join stores it once classes are tracked; the link thread loads it before it posts a job.
constinit std::atomic<JavaVM*> tracked_jvm{nullptr};
constinit std::mutex mutex;  // Guards `wanted_threads`.
constinit std::set<pid_t>* wanted_threads = nullptr;

// Disposing of the environment takes its capabilities and tags along.
template <class Work>
void WithEnvironment(const Work& work) {
  jvmtiEnv* const jvmti = NewEnvironment(tracked_jvm);
  if (jvmti == nullptr) return;
  work(jvmti);
  jvmti->DisposeEnvironment();
}

void ListWantedThreads(JNIEnv* jni) {
  std::unique_lock lock(mutex);
  const std::set<pid_t> os_ids = std::exchange(*wanted_threads, {});
  lock.unlock();
  WithEnvironment([&](jvmtiEnv* jvmti) { RecordThreadStates(jvmti, jni, os_ids); });
}

void ListHeap(JNIEnv* jni) {
  WithEnvironment([&](jvmtiEnv* jvmti) { RecordObjectCounts(jvmti, jni); });
}

constinit Job list_threads(ListWantedThreads);
constinit Job list_heap(ListHeap);

class Inspection final : public Feature {
 public:
  void Join(JavaVM* java, JNIEnv* /*jni*/) override {
    wanted_threads = new std::set<pid_t>;
    tracked_jvm = java;
  }

  void Configure(const settings::Settings& /*settings*/) override {}
  void Stop() override {}

  void Receive(const wire::from_daemon::Message& message) override {
    if (tracked_jvm == nullptr || !HasWorker()) return;
    if (std::holds_alternative<wire::from_daemon::ListHeap>(message)) list_heap.Post();
    const auto* const request = std::get_if<wire::from_daemon::ListThreads>(&message);
    if (request == nullptr) return;
    const std::lock_guard lock(mutex);
    wanted_threads->insert(static_cast<pid_t>(request->os_id));
    list_threads.Post();
  }
};

constinit Inspection inspection;

}  // namespace

Feature& Inspector() { return inspection; }

}  // namespace tailfin::jvm
