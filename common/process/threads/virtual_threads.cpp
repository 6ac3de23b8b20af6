#include "common/process/threads/virtual_threads.hpp"

#include <fmt/core.h>

#include <unordered_set>

#include "common/process/hotspot/jvm_process.hpp"

namespace tailfin::threads {
namespace {

using hotspot::JavaField;
using hotspot::Object;

constexpr size_t kMostVirtualThreads = 200'000;
constexpr std::string_view kVirtualThread = "java/lang/VirtualThread";
constexpr JavaField kFlock{"jdk/internal/misc/ThreadFlock$ThreadContainerImpl", "flock"};

class VirtualThreadList {
 public:
  explicit VirtualThreadList(hotspot::JvmProcess& jvm) : jvm_(jvm), heap_(jvm.heap()) {}

  // False if a collection has moved the objects before the end.
  bool Read() {
    collector_ = heap_.CollectorState();
    jvm_.Forget();
    const auto of_static = [&](std::string_view klass, std::string_view field) {
      return heap_.At(heap_.PlaceOfStatic(heap_.FindBootClass(klass), field));
    };
    AddThreads(of_static("jdk/internal/vm/ThreadContainers$RootContainer$TrackingRootContainer",
                         "VTHREADS"));
    for (const Object reference :
         KeysOf(of_static("jdk/internal/vm/ThreadContainers", "CONTAINER_REGISTRY"))) {
      const Object container = heap_.Follow(reference, {"java/lang/ref/Reference", "referent"});
      AddThreads(
          heap_.Follow(container, {"java/util/concurrent/ThreadPerTaskExecutor", "threads"}));
      AddThreads(
          heap_.Follow(container, {"jdk/internal/vm/SharedThreadContainer", "virtualThreads"}));
    }
    for (const auto& [id, thread] : jvm_.threads().List()) {
      if (Step()) pending_.push_back(jvm_.threads().ObjectOf(thread));
    }
    while (!pending_.empty() && threads.size() < kMostVirtualThreads && Step()) {
      const Object thread = pending_.back();
      pending_.pop_back();
      if (seen_.insert(thread.address).second) Add(thread);
    }
    return Settle();
  }

  std::vector<DumpedThread> threads;
  bool has_stale_objects = false;

 private:
  // Keeps only what was read before any collection.
  bool Settle() {
    is_spoilt_ = is_spoilt_ || hotspot::JavaHeap::IsCollecting(collector_) ||
                 heap_.CollectorState() != collector_;
    if (is_spoilt_) threads.resize(settled_);
    settled_ = threads.size();
    return !is_spoilt_;
  }
  bool Step() {
    constexpr size_t kStepsInCache = 256, kMostSteps = 16 * kMostVirtualThreads;
    if (++steps_ % kStepsInCache == 0 && Settle()) jvm_.Forget();
    return !is_spoilt_ && steps_ < kMostSteps;
  }

  // Of a set that a ConcurrentHashMap backs. While that grows, it has two tables.
  std::vector<Object> KeysOf(Object set) {
    constexpr std::string_view kMap = "java/util/concurrent/ConcurrentHashMap",
                               kNode = "java/util/concurrent/ConcurrentHashMap$Node";
    const Object map =
        heap_.Follow(set, {"java/util/concurrent/ConcurrentHashMap$CollectionView", "map"});
    has_stale_objects |= map && map.is_stale;
    std::vector<Object> keys;
    for (const char* table : {"table", "nextTable"}) {
      for (Object node : heap_.Elements(heap_.Follow(map, {kMap, table}))) {
        if (const Object first =
                heap_.Follow(node, {"java/util/concurrent/ConcurrentHashMap$TreeBin", "first"}))
          node = first;
        for (; node && Step(); node = heap_.Follow(node, {kNode, "next"}))
          keys.push_back(heap_.Follow(node, {kNode, "key"}));
      }
    }
    return keys;
  }

  void AddThreads(Object set) { std::ranges::copy(KeysOf(set), std::back_inserter(pending_)); }

  void Add(Object thread) {
    has_stale_objects |= thread && thread.is_stale;
    // The threads of structured concurrency are known only to the thread that owns their scope.
    for (Object scope = heap_.Follow(thread, {"java/lang/Thread", "headStackableScopes"});
         scope && Step();
         scope = heap_.Follow(scope, {"jdk/internal/vm/StackableScope", "previous"})) {
      AddThreads(
          heap_.Follow(heap_.Follow(scope, kFlock), {"jdk/internal/misc/ThreadFlock", "threads"}));
    }
    const auto is_mounted = [&] {
      return static_cast<bool>(heap_.Follow(thread, {kVirtualThread, "carrierThread"}));
    };
    if (!heap_.IsInstance(thread, kVirtualThread) || is_mounted()) return;
    const hotspot::JavaThreadFacts facts = jvm_.threads().DescribeParked(thread);
    threads.push_back({.java_id = facts.mounted.id,
                       .java_name = facts.mounted.name,
                       .is_virtual = true,
                       .state = facts.state,
                       .java = jvm_.stacks().WalkParked(thread),
                       .waiting_for = facts.waiting_for,
                       .owner = facts.owner.thread.name});
  }

  hotspot::JvmProcess& jvm_;
  hotspot::JavaHeap& heap_;
  uint64_t collector_ = 0;
  bool is_spoilt_ = false;
  size_t steps_ = 0;
  size_t settled_ = 0;
  std::vector<Object> pending_;
  std::unordered_set<hotspot::Address> seen_;
};

}  // namespace

void AddParkedVirtualThreads(symbols::ModuleStore& store, const symbols::TargetFiles& files,
                             ThreadDump& dump) {
  constexpr int kTries = 4;
  std::string problem;
  const std::unique_ptr<hotspot::JvmProcess> jvm = hotspot::JvmProcess::Open(store, files, problem);
  if (!jvm || jvm->version() < 21) return;
  std::vector<DumpedThread> most;
  bool is_whole = false, has_stale_objects = false;
  for (int tries = 0; tries < kTries && !is_whole; ++tries) {
    VirtualThreadList list(*jvm);
    is_whole = list.Read();
    has_stale_objects = list.has_stale_objects;
    if (is_whole || list.threads.size() > most.size()) most = std::move(list.threads);
  }
  if (!files.MayInspect()) return;
  if (!is_whole || has_stale_objects) {
    dump.notices.emplace_back(
        "some virtual threads or their frames may be missing, since the collector has moved them");
  } else if (most.size() == kMostVirtualThreads) {
    dump.notices.push_back(
        fmt::format("only {} of the virtual threads are listed", kMostVirtualThreads));
  }
  // One may have left its carrier since the others were read.
  std::unordered_set<uint64_t> listed;
  for (const DumpedThread& thread : dump.threads) listed.insert(thread.java_id);
  std::ranges::sort(most, {}, &DumpedThread::java_id);
  for (DumpedThread& thread : most) {
    if (!listed.contains(thread.java_id)) dump.threads.push_back(std::move(thread));
  }
}

}  // namespace tailfin::threads
