// Answers the daemon when a trigger wants to know a JVM's threads or objects.
#include <charconv>
#include <mutex>
#include <utility>

#include "agent/core/agent.hpp"
#include "agent/jvm/features/inspection/heap_census.hpp"
#include "agent/jvm/features/inspection/thread_list.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/jvm_agent.hpp"
#include "agent/jvm/vm/worker.hpp"

namespace tailfin::jvm {
namespace {

// The join hook stores it once classes are tracked; the link thread loads it before it posts a job.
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

class Inspection final : public agent::Component {
 public:
  void Configure(const settings::Settings& /*settings*/) override {}
  void Stop() override {}

  void Receive(std::string_view word, std::string_view argument, int /*fd*/) override {
    if (tracked_jvm == nullptr || !HasWorker()) return;
    if (word == "list-heap") list_heap.Post();
    if (word != "list-threads") return;
    pid_t os_id = 0;
    std::from_chars(argument.begin(), argument.end(), os_id);
    const std::lock_guard lock(mutex);
    wanted_threads->insert(os_id);
    list_threads.Post();
  }
};

constinit Inspection inspection;
constinit JoinHook join_hook{[](JavaVM* java, JNIEnv* /*jni*/) {
  wanted_threads = new std::set<pid_t>;
  tracked_jvm = java;
}};

[[gnu::constructor(200)]] void AddInspection() {
  agent::AddComponent(inspection);
  AddJoinHook(join_hook);
}

}  // namespace
}  // namespace tailfin::jvm
