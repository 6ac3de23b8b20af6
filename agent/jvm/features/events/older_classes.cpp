#include "agent/jvm/features/events/older_classes.hpp"

#include <unistd.h>

#include <span>
#include <utility>

#include "agent/jvm/features/events/call_sites.hpp"
#include "agent/jvm/features/events/load_hook.hpp"
#include "agent/jvm/features/events/natives.hpp"
#include "agent/jvm/instrument/loaded_classes.hpp"
#include "agent/jvm/vm/class_names.hpp"
#include "agent/jvm/vm/class_table.hpp"
#include "agent/jvm/vm/jni_support.hpp"

namespace tailfin::jvm {
namespace {

// Each batch stops the application for about a millisecond, and longer if it has many classes:
// whatever is changed, the JVM searches all of them for old methods.
constexpr size_t kBatchSize = 64;
constexpr useconds_t kRestBetweenBatches = 50'000;

// A call reaches an event through its class, or through an interface of that.
void AddNames(jvmtiEnv* jvmti, JNIEnv* jni, jclass klass, std::set<std::string>& names) {
  std::string name = ClassName(jvmti, klass);
  std::ranges::replace(name, '.', '/');
  if (IsClassOfJdk(name)) return;
  names.insert(std::move(name));
  const LocalFrame references(jni);
  jint count = 0;
  JvmtiResult<jclass> interfaces(jvmti);
  jvmti->GetImplementedInterfaces(klass, &count, interfaces.out());
  AdmitLocalReferences(jni, count);
  for (jclass each : std::span(interfaces.get(), count)) AddNames(jvmti, jni, each, names);
}

bool IsOfBootLoader(jvmtiEnv* jvmti, JNIEnv* jni, jclass klass) {
  jobject loader = nullptr;
  jvmti->GetClassLoader(klass, &loader);
  jni->DeleteLocalRef(loader);
  return loader == nullptr;
}

std::set<std::string> OwnersCalledBy(jvmtiEnv* jvmti, jclass klass) {
  jint count = 0;
  jint size = 0;
  JvmtiResult<unsigned char> entries(jvmti);
  if (jvmti->GetConstantPool(klass, &count, &size, entries.out()) != JVMTI_ERROR_NONE) return {};
  std::string bytes;
  classfile::PutU2(bytes, count);
  bytes.append(reinterpret_cast<const char*>(entries.get()), size);
  classfile::ByteReader reader(bytes);
  classfile::ConstantPool pool;
  pool.Read(reader);
  std::set<std::string> owners;
  for (const std::string_view owner : PossibleEventClasses(pool)) owners.emplace(owner);
  return owners;
}

// The JVM refuses a batch as a whole, and halving finds the classes to blame.
void Retransform(jvmtiEnv* jvmti, JNIEnv* jni, std::span<const jclass> classes) {
  const jvmtiError error =
      jvmti->RetransformClasses(static_cast<jint>(classes.size()), classes.data());
  jni->ExceptionClear();
  if (error == JVMTI_ERROR_NONE || error == JVMTI_ERROR_WRONG_PHASE) return;
  if (classes.size() > 1) {
    Retransform(jvmti, jni, classes.first(classes.size() / 2));
    return Retransform(jvmti, jni, classes.subspan(classes.size() / 2));
  }
  JvmtiResult<char> name(jvmti);
  if (jvmti->GetErrorName(error, name.out()) != JVMTI_ERROR_NONE) return;
  NoticeOfEvents("the events that " + ClassName(jvmti, classes[0]) +
                 " commits are not recorded: the JVM refuses new code with " + name.get());
}

}  // namespace

bool HasApplicationClasses(jvmtiEnv* jvmti, JNIEnv* jni) {
  const LocalFrame references(jni);
  return std::ranges::any_of(ListClasses(jvmti, jni), [&](jclass klass) {
    return !IsOfBootLoader(jvmti, jni, klass) && !IsClassOfJdk(InternalName(jvmti, klass));
  });
}

void OlderClasses::NoteUnhookedClasses() {
  const std::lock_guard lock(mutex_);
  is_search_due_ = true;
}

void OlderClasses::NoteEventClass(jvmtiEnv* jvmti, JNIEnv* jni, jclass klass) {
  Names names;
  AddNames(jvmti, jni, klass, names);
  const std::lock_guard lock(mutex_);
  has_event_classes_ = true;
  if (has_waiting_callers_ && !is_search_due_) new_event_classes_.merge(names);
}

bool OlderClasses::HasWork() {
  const std::lock_guard lock(mutex_);
  return has_event_classes_ && (is_search_due_ || !new_event_classes_.empty());
}

void OlderClasses::Work(JavaVM* java, JNIEnv* jni) {
  if (!HasWork()) return;
  std::unique_lock lock(mutex_);
  const bool must_search = std::exchange(is_search_due_, false);
  Names event_classes = std::exchange(new_event_classes_, {});
  has_waiting_callers_ = true;  // So that an event class which the search misses is noted.
  lock.unlock();
  if (must_search && MakeEnvironment(java)) Search(jni, event_classes);
  HookCallersOf(jni, event_classes, kRestBetweenBatches);
  lock.lock();
  has_waiting_callers_ = !callers_.empty();
}

void OlderClasses::HookAll(JavaVM* java, JNIEnv* jni) {
  if (!MakeEnvironment(java)) return;
  Names called;
  Search(jni, called);
  for (const Caller& caller : callers_) called.insert(caller.owners.begin(), caller.owners.end());
  HookCallersOf(jni, called, 0);
}

// Not before it is needed: the power to retransform makes the JVM keep more about its code. The
// load hook then stays, since the JVM starts from the original bytes at every retransformation.
bool OlderClasses::MakeEnvironment(JavaVM* java) {
  if (jvmti_ != nullptr) return true;
  jvmtiEnv* const jvmti = NewEnvironment(java);
  jvmtiCapabilities capabilities{};
  capabilities.can_retransform_classes = 1;
  capabilities.can_get_constant_pool = 1;
  if (jvmti == nullptr || jvmti->AddCapabilities(&capabilities) != JVMTI_ERROR_NONE) {
    NoticeOfEvents(
        "classes that were loaded before the agent record no events: this JVM lets no code be "
        "changed; start it with -agentpath");
    return false;
  }
  SetLoadHook(jvmti_ = jvmti, HookedClasses::kLoadedOnes);
  return true;
}

void OlderClasses::Search(JNIEnv* jni, Names& event_classes) {
  for (const Caller& caller : std::exchange(callers_, {})) jni->DeleteWeakGlobalRef(caller.klass);
  event_classes.emplace(kEventBaseClass);
  event_classes.emplace(kEventTypeClass);
  const LocalFrame references(jni);
  for (const LoadedClass& klass : ListModifiableClasses(jvmti_, jni)) {
    if (IsClassOfJdk(klass.name)) continue;
    if (klass.is_prepared && IsEventClass(KlassOf(jni, klass.handle))) {
      AddNames(jvmti_, jni, klass.handle, event_classes);
    }
    if (IsOfBootLoader(jvmti_, jni, klass.handle)) continue;
    Names owners = OwnersCalledBy(jvmti_, klass.handle);
    if (!owners.empty())
      callers_.push_back({jni->NewWeakGlobalRef(klass.handle), std::move(owners)});
  }
  jni->ExceptionClear();
}

void OlderClasses::HookCallersOf(JNIEnv* jni, const Names& event_classes, useconds_t rest) {
  const auto waits = [&](const Caller& caller) {
    return std::ranges::none_of(
        caller.owners, [&](const std::string& owner) { return event_classes.contains(owner); });
  };
  const size_t waiting = std::partition(callers_.begin(), callers_.end(), waits) - callers_.begin();
  while (callers_.size() > waiting) {
    const LocalFrame references(jni, 2 * kBatchSize);
    std::vector<jclass> batch;
    for (; callers_.size() > waiting && batch.size() < kBatchSize; callers_.pop_back()) {
      jobject alive = jni->NewLocalRef(callers_.back().klass);
      if (alive != nullptr) batch.push_back(static_cast<jclass>(alive));
      jni->DeleteWeakGlobalRef(callers_.back().klass);
    }
    if (!batch.empty()) Retransform(jvmti_, jni, batch);
    if (callers_.size() > waiting) usleep(rest);
  }
}

}  // namespace tailfin::jvm
