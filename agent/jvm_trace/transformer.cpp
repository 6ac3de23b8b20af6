#include "agent/jvm_trace/transformer.hpp"

#include <mutex>

#include "agent/classfile/call_probes.hpp"
#include "agent/core/agent.hpp"
#include "agent/core/calls.hpp"
#include "agent/core/signal_mask.hpp"
#include "agent/jvm/jni_support.hpp"
#include "agent/jvm_trace/hook_class.hpp"
#include "agent/jvm_trace/loaded_classes.hpp"
#include "agent/jvm_trace/near_names.hpp"

namespace tailfin::jvm {
namespace {

struct Shared {
  // Nothing is asked of the JVM under it.
  std::mutex mutex;
  std::shared_ptr<Selection> selection = std::make_shared<Selection>();
  std::vector<std::string> warnings;
  size_t left_alone = 0;  // Under this selection.
};

// Both are set by the first Transform. Its release store pairs with the loads on other threads.
constinit std::atomic<Shared*> shared{nullptr};
jvmtiEnv* environment;

std::shared_ptr<Selection> CurrentSelection() {
  const std::lock_guard lock(shared.load()->mutex);
  return shared.load()->selection;
}

void Warn(std::string message) {
  const std::lock_guard lock(shared.load()->mutex);
  shared.load()->warnings.push_back(std::move(message));
  agent::WakeLink();
}

void WarnLeftAlone(std::string_view name, std::string_view reason) {
  constexpr size_t kMostNamed = 10;
  std::unique_lock lock(shared.load()->mutex);
  const size_t count = ++shared.load()->left_alone;
  lock.unlock();
  if (count <= kMostNamed)
    Warn(wire::NormalizeJava(name).append(" is not traced: ").append(reason));
  if (count == kMostNamed + 1) Warn("more are not traced; a narrower pattern names them");
}

// Why a whole class keeps its code, if it does. The name has dots.
std::string_view ReasonToSpare(std::string_view name) {
  if (name == "java.lang.Object") return "the JVM treats the methods of Object specially";
  if (name.starts_with("java.lang.VirtualThread") ||
      name.starts_with("jdk.internal.vm.Continuation")) {
    return "a call of its methods can begin on one thread and end on another";
  }
  return "";
}

bool IsHookClass(std::string_view name) { return name.starts_with("java.lang.Tailfin"); }

// Gives the new class file, or nothing if the class is to stay as it is.
std::string Rewrite(Selection& selection, std::string_view bytes) {
  std::optional<classfile::ClassFile> file = classfile::ClassFile::Parse(bytes);
  if (!file) return "";
  const std::string class_name = wire::NormalizeJava(file->name());
  if (IsHookClass(class_name)) return "";
  bool has_changed = false;
  for (classfile::Method& method : file->methods()) {
    if (!selection.Has(class_name, method.name, method.modifiers)) continue;
    if (const std::string_view reason = ReasonToSpare(class_name); !reason.empty()) {
      WarnLeftAlone(class_name, reason);
      break;
    }
    const agent::TracedMethod* const traced = agent::DefineTracedMethod(
        {wire::Language::kJava, class_name, method.name}, method.descriptor, method.modifiers);
    const classfile::Problem problem =
        traced == nullptr ? "a process can trace no more than 1,048,576 methods"
                          : classfile::AddCallProbes(*file, method,
                                                     {kHookClass, static_cast<jint>(traced->number),
                                                      selection.with_values()});
    if (!problem.empty()) WarnLeftAlone((class_name + '.').append(method.name), problem);
    has_changed |= problem.empty();
  }
  return has_changed ? file->Write() : "";
}

// A class's loader need not tell its name.
void JNICALL OnClassFile(jvmtiEnv* jvmti, JNIEnv* /*jni*/, jclass /*redefined*/, jobject /*loader*/,
                         const char* name, jobject /*domain*/, jint size,
                         const unsigned char* bytes, jint* new_size, unsigned char** new_bytes) {
  const agent::ErrnoKept errno_kept;
  const std::shared_ptr<Selection> selection = CurrentSelection();
  if (name != nullptr && !selection->MayHave(name)) return;
  const std::string rewritten =
      Rewrite(*selection, {reinterpret_cast<const char*>(bytes), static_cast<size_t>(size)});
  if (rewritten.empty() || jvmti->Allocate(std::ssize(rewritten), new_bytes) != JVMTI_ERROR_NONE) {
    return;
  }
  *new_size =
      static_cast<jint>(rewritten.copy(reinterpret_cast<char*>(*new_bytes), rewritten.npos));
}

// An environment of its own, since the power to retransform makes the JVM keep more about its code.
jvmtiEnv* MakeEnvironment(JavaVM* java, JNIEnv* jni) {
  void* untyped = nullptr;
  if (java->GetEnv(&untyped, JVMTI_VERSION_1_2) != JNI_OK) return nullptr;
  auto* const jvmti = static_cast<jvmtiEnv*>(untyped);
  jvmtiCapabilities capabilities{};
  capabilities.can_retransform_classes = 1;
  capabilities.can_tag_objects = 1;
  if (jvmti->AddCapabilities(&capabilities) != JVMTI_ERROR_NONE || !DefineHookClass(jvmti, jni)) {
    jvmti->DisposeEnvironment();
    return nullptr;
  }
  jvmtiEventCallbacks callbacks{};
  callbacks.ClassFileLoadHook = OnClassFile;
  jvmti->SetEventCallbacks(&callbacks, sizeof callbacks);
  return jvmti;
}

bool MustChange(const LoadedClass& klass, Selection& old, Selection& selection) {
  if (IsHookClass(klass.name) || !(old.MayHave(klass.name) || selection.MayHave(klass.name))) {
    return false;
  }
  const std::string_view spared = ReasonToSpare(klass.name);
  if (!klass.is_prepared) return spared.empty() && !old.IsSameAs(selection);
  bool differs = false;
  for (const auto& [name, modifiers] : klass.Methods(environment)) {
    const bool is_wanted = selection.Has(klass.name, name, modifiers);
    if (is_wanted && !spared.empty()) {
      WarnLeftAlone(klass.name, spared);
      break;
    }
    differs |= is_wanted != old.Has(klass.name, name, modifiers) ||
               (is_wanted && old.with_values() != selection.with_values());
  }
  return differs && spared.empty();
}

// One pause for all. The JVM refuses a batch as a whole, and halving finds the classes to blame.
void Retransform(JNIEnv* jni, std::span<const LoadedClass> classes) {
  if (classes.empty()) return;
  std::vector<jclass> handles;
  for (const LoadedClass& klass : classes) handles.push_back(klass.handle);
  const jvmtiError error = environment->RetransformClasses(std::ssize(handles), handles.data());
  jni->ExceptionClear();
  if (error == JVMTI_ERROR_NONE || error == JVMTI_ERROR_WRONG_PHASE) return;
  if (classes.size() > 1) {
    Retransform(jni, classes.first(classes.size() / 2));
    return Retransform(jni, classes.subspan(classes.size() / 2));
  }
  // A class that cannot be linked never runs.
  JvmtiResult<char> name(environment);
  if (classes[0].is_prepared && environment->GetErrorName(error, name.out()) == JVMTI_ERROR_NONE) {
    WarnLeftAlone(classes[0].name, std::string("the JVM refuses new code with ") + name.get());
  }
}

// The classes that a round has seen are tagged with its number.
void Sweep(JNIEnv* jni, Selection& old, Selection& selection, jlong round) {
  const LocalFrame references(jni);
  std::vector<LoadedClass> classes = ListModifiableClasses(environment, jni);
  std::erase_if(classes, [&](const LoadedClass& klass) {
    jlong seen = 0;
    environment->GetTag(klass.handle, &seen);
    if (seen == round) return true;
    if (selection.MayHave(klass.name) || old.MayHave(klass.name)) {
      environment->SetTag(klass.handle, round);
    }
    return !MustChange(klass, old, selection);
  });
  Retransform(jni, classes);
}

}  // namespace

void Transform(JavaVM* java, JNIEnv* jni, const std::shared_ptr<Selection>& selection) {
  if (shared == nullptr) shared = new Shared;
  if (environment == nullptr && !selection->empty()) {
    environment = MakeEnvironment(java, jni);
    if (environment == nullptr) Warn("no Java method is traced: this JVM lets no code be changed");
  }
  if (environment == nullptr) return;

  std::unique_lock lock(shared.load()->mutex);
  const std::shared_ptr<Selection> old = std::exchange(shared.load()->selection, selection);
  shared.load()->left_alone = 0;
  lock.unlock();
  environment->SetEventNotificationMode(selection->empty() ? JVMTI_DISABLE : JVMTI_ENABLE,
                                        JVMTI_EVENT_CLASS_FILE_LOAD_HOOK, nullptr);
  static jlong round = 0;
  Sweep(jni, *old, *selection, ++round);
  // For classes that had passed the load hook, but were not listed yet.
  Sweep(jni, *old, *selection, round);
}

void WarnOfUnmatched(JNIEnv* jni, std::string_view consequence) {
  if (environment == nullptr) return;
  const LocalFrame references(jni);
  const std::shared_ptr<Selection> selection = CurrentSelection();
  std::vector<LoadedClass> classes;
  for (const auto& [glob, found] : selection->globs()) {
    if (found == Selection::Found::kCode) continue;
    std::string message = '\'' + glob + "' matches ";
    if (found == Selection::Found::kAbstractMethods) {
      Warn(message + "only abstract methods; name the classes that implement them");
      continue;
    }
    if (classes.empty()) classes = ListModifiableClasses(environment, jni);
    std::vector<std::string> names = NearNames(environment, classes, glob);
    if (names.empty() && glob.find_first_of(".*") == glob.npos)
      names.push_back(std::string("*.") + glob);
    message.append("no loaded Java method").append(consequence);
    for (const std::string& name : names) {
      message.append(&name == names.data() ? "; did you mean " : " or ").append(name);
    }
    Warn(names.empty() ? message : message + '?');
  }
}

std::vector<std::string> TakeWarnings() {
  if (shared == nullptr) return {};
  const std::lock_guard lock(shared.load()->mutex);
  return std::exchange(shared.load()->warnings, {});
}

}  // namespace tailfin::jvm
