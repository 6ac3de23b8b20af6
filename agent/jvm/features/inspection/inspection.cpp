#include "agent/jvm/features/inspection/inspection.hpp"

#include <mutex>
#include <utility>

#include "agent/core/agent.hpp"
#include "agent/jvm/features/inspection/heap_census.hpp"
#include "agent/jvm/features/inspection/heap_holders.hpp"
#include "agent/jvm/features/inspection/thread_list.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/vm_flags.hpp"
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

// The worker sets it after its events, and the link thread clears it as it tells the daemon.
constinit std::atomic<bool> has_found_holders{false};

void FindHolders(JNIEnv* jni) {
  WithEnvironment([&](jvmtiEnv* jvmti) { RecordHolders(jvmti, jni); });
  has_found_holders = true;
  agent::WakeLink();
}

constinit Job find_holders(FindHolders);
constinit Job list_threads(ListWantedThreads);
constinit Job list_heap(ListHeap);

class Inspection final : public Feature {
 public:
  void Join(JavaVM* java, JNIEnv* /*jni*/) override {
    wanted_threads = new std::set<pid_t>;
    ends_when_exhausted_ =
        IsVmFlagOn("ExitOnOutOfMemoryError") || IsVmFlagOn("CrashOnOutOfMemoryError");
    tracked_jvm = java;
  }

  void Configure(const settings::Settings& settings) override {
    if (std::exchange(is_holders_on_, settings.holders) != settings.holders)
      awaits_exhaustion_ = settings.holders;
  }
  void Stop() override { awaits_exhaustion_ = is_holders_on_ = false; }
  void Tick() override {
    if (has_found_holders.exchange(false)) agent::SendToDaemon(wire::from_agent::HoldersFound{});
  }

  void OnHeapExhausted(JNIEnv* jni) override {
    if (tracked_jvm != nullptr && awaits_exhaustion_.exchange(false)) FindHolders(jni);
  }
  // A JVM that ends at its first OutOfMemoryError gives no later chance.
  void OnHeapCollected(double share) override {
    constexpr double kNearlyExhausted = 0.85;
    if (tracked_jvm != nullptr && ends_when_exhausted_ && share >= kNearlyExhausted &&
        awaits_exhaustion_.exchange(false)) {
      find_holders.Post();
    }
  }

  void Receive(const wire::from_daemon::Message& message) override {
    const bool wants_holders = std::holds_alternative<wire::from_daemon::FindHolders>(message);
    if (tracked_jvm == nullptr || !HasWorker()) {
      if (wants_holders) agent::SendToDaemon(wire::from_agent::HoldersFound{});
      return;
    }
    if (wants_holders) find_holders.Post();
    if (std::holds_alternative<wire::from_daemon::ListHeap>(message)) list_heap.Post();
    const auto* const request = std::get_if<wire::from_daemon::ListThreads>(&message);
    if (request == nullptr) return;
    const std::lock_guard lock(mutex);
    wanted_threads->insert(static_cast<pid_t>(request->os_id));
    list_threads.Post();
  }

 private:
  bool ends_when_exhausted_ = false;  // The store of `tracked_jvm` releases it.
  bool is_holders_on_ = false;        // The link thread's own.
  std::atomic<bool> awaits_exhaustion_{
      false};  // Whoever clears it walks the heap. It guards no data.
};

constinit Inspection inspection;

}  // namespace

Feature& Inspector() { return inspection; }

}  // namespace tailfin::jvm
