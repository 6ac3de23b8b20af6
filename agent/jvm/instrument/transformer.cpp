#include "agent/jvm/instrument/transformer.hpp"

#include "agent/core/agent.hpp"
#include "agent/jvm/instrument/near_names.hpp"
#include "agent/jvm/vm/class_archive.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::jvm {
namespace {

bool IsHookClass(std::string_view name) { return name.starts_with("java.lang.Tailfin"); }

// The process may be gone before the link thread next runs.
void JNICALL OnVmDeath(jvmtiEnv* jvmti, JNIEnv* jni) {
  void* stored = nullptr;
  if (!HasWorker() || jvmti->GetEnvironmentLocalStorage(&stored) != JVMTI_ERROR_NONE) return;
  Transformer& transformer = *static_cast<Transformer*>(stored);
  transformer.WarnOfUnmatched(jni, "");
  for (const std::string& warning : transformer.TakeWarnings()) agent::RecordNotice(warning);
}

}  // namespace

void AwaitTransformation(Job& job) {
  constexpr int kPatienceSeconds = 25;  // Less than the daemon waits for an answer.
  if (!job.RunAndWait(kPatienceSeconds)) {
    agent::Notify("the JVM is still changing its classes; the change applies once it has");
  }
}

void Transformer::WarnAtExit(JavaVM* java) {
  jvmtiEnv* const jvmti = NewEnvironment(java);
  if (jvmti == nullptr) return;
  jvmtiEventCallbacks callbacks{};
  callbacks.VMDeath = OnVmDeath;
  jvmti->SetEnvironmentLocalStorage(this);
  jvmti->SetEventCallbacks(&callbacks, sizeof callbacks);
  jvmti->SetEventNotificationMode(JVMTI_ENABLE, JVMTI_EVENT_VM_DEATH, nullptr);
}

std::shared_ptr<Selection> Transformer::CurrentSelection() {
  const std::lock_guard lock(mutex_);
  return selection_;
}

void Transformer::Warn(std::string message) {
  const std::lock_guard lock(mutex_);
  warnings_.push_back(std::move(message));
  agent::WakeLink();
}

void Transformer::WarnLeftAlone(std::string_view name, std::string_view reason) {
  constexpr size_t kMostNamed = 10;
  std::unique_lock lock(mutex_);
  const size_t count = ++left_alone_;
  lock.unlock();
  if (count <= kMostNamed)
    Warn(settings::NormalizeJava(name)
             .append(" is not ")
             .append(purpose_)
             .append(": ")
             .append(reason));
  if (count == kMostNamed + 1) {
    Warn(std::string("more are not ") + purpose_ + "; a narrower pattern names them");
  }
}

std::string_view Transformer::ReasonToSpare(std::string_view name) const {
  if (name == "java.lang.Object") return "the JVM treats the methods of Object specially";
  if (name.starts_with("java.lang.VirtualThread") ||
      name.starts_with("jdk.internal.vm.Continuation")) {
    return "a call of its methods can begin on one thread and end on another";
  }
  return "";
}

// Gives the new class file, or nothing if the class is to stay as it is.
std::string Transformer::Rewrite(Selection& selection, std::string_view bytes) {
  std::optional<classfile::ClassFile> file = classfile::ClassFile::Parse(bytes);
  if (!file) return "";
  const std::string class_name = settings::NormalizeJava(file->name());
  if (IsHookClass(class_name)) return "";
  bool has_changed = false;
  for (classfile::Method& method : file->methods()) {
    if (!selection.Has(class_name, method.name, method.modifiers)) continue;
    if (const std::string_view reason = ReasonToSpare(class_name); !reason.empty()) {
      WarnLeftAlone(class_name, reason);
      break;
    }
    const classfile::Problem problem = AddProbes(*file, method, selection);
    if (!problem.empty()) WarnLeftAlone((class_name + '.').append(method.name), problem);
    has_changed |= problem.empty();
  }
  return has_changed ? file->Write() : "";
}

// A class's loader need not tell its name.
void JNICALL Transformer::OnClassFile(jvmtiEnv* jvmti, JNIEnv* /*jni*/, jclass /*redefined*/,
                                      jobject /*loader*/, const char* name, jobject /*domain*/,
                                      jint size, const unsigned char* bytes, jint* new_size,
                                      unsigned char** new_bytes) {
  const agent::ErrnoKept errno_kept;
  void* stored = nullptr;
  if (jvmti->GetEnvironmentLocalStorage(&stored) != JVMTI_ERROR_NONE) return;
  Transformer& self = *static_cast<Transformer*>(stored);
  const std::shared_ptr<Selection> selection = self.CurrentSelection();
  if (name != nullptr && !selection->MayHave(name)) return;
  const std::string rewritten =
      self.Rewrite(*selection, {reinterpret_cast<const char*>(bytes), static_cast<size_t>(size)});
  if (rewritten.empty() || jvmti->Allocate(std::ssize(rewritten), new_bytes) != JVMTI_ERROR_NONE) {
    return;
  }
  *new_size =
      static_cast<jint>(rewritten.copy(reinterpret_cast<char*>(*new_bytes), rewritten.npos));
}

bool Transformer::Start(jvmtiEnv* jvmti, JNIEnv* jni) {
  if (const char* const obstacle = jvmti != nullptr ? PrepareForLoadHook(jvmti) : nullptr) {
    Warn(std::string("no Java method is ") + purpose_ + ": " + obstacle);
    return false;
  }
  jvmtiCapabilities capabilities{};
  capabilities.can_retransform_classes = 1;
  capabilities.can_tag_objects = 1;
  if (jvmti == nullptr || jvmti->AddCapabilities(&capabilities) != JVMTI_ERROR_NONE ||
      !DefineHooks(jvmti, jni)) {
    Warn(std::string("no Java method is ") + purpose_ + ": this JVM lets no code be changed");
    return false;
  }
  jvmtiEventCallbacks callbacks{};
  callbacks.ClassFileLoadHook = OnClassFile;
  jvmti->SetEnvironmentLocalStorage(this);
  jvmti->SetEventCallbacks(&callbacks, sizeof callbacks);
  jvmti_ = jvmti;
  return true;
}

bool Transformer::MustChange(const LoadedClass& klass, Selection& old, Selection& selection) {
  if (IsHookClass(klass.name) || !(old.MayHave(klass.name) || selection.MayHave(klass.name))) {
    return false;
  }
  const std::string_view spared = ReasonToSpare(klass.name);
  if (!klass.is_prepared) return spared.empty() && !old.IsSameAs(selection);
  bool differs = false;
  for (const auto& [name, modifiers] : klass.Methods(jvmti_)) {
    const bool is_wanted = selection.Has(klass.name, name, modifiers);
    if (is_wanted && !spared.empty()) {
      WarnLeftAlone(klass.name, spared);
      break;
    }
    differs |= is_wanted != old.Has(klass.name, name, modifiers) ||
               (is_wanted && old.ProbeOf(klass.name, name) != selection.ProbeOf(klass.name, name));
  }
  return differs && spared.empty();
}

// One pause for all. The JVM refuses a batch as a whole, and halving finds the classes to blame.
void Transformer::Retransform(JNIEnv* jni, std::span<const LoadedClass> classes) {
  if (classes.empty()) return;
  std::vector<jclass> handles;
  for (const LoadedClass& klass : classes) handles.push_back(klass.handle);
  const jvmtiError error = jvmti_->RetransformClasses(std::ssize(handles), handles.data());
  jni->ExceptionClear();
  if (error == JVMTI_ERROR_NONE || error == JVMTI_ERROR_WRONG_PHASE) return;
  if (classes.size() > 1) {
    Retransform(jni, classes.first(classes.size() / 2));
    return Retransform(jni, classes.subspan(classes.size() / 2));
  }
  // A class that cannot be linked never runs.
  JvmtiResult<char> name(jvmti_);
  if (classes[0].is_prepared && jvmti_->GetErrorName(error, name.out()) == JVMTI_ERROR_NONE) {
    WarnLeftAlone(classes[0].name, std::string("the JVM refuses new code with ") + name.get());
  }
}

// The classes that a round has seen are tagged with its number.
void Transformer::Sweep(JNIEnv* jni, Selection& old, Selection& selection) {
  const LocalFrame references(jni);
  std::vector<LoadedClass> classes = ListModifiableClasses(jvmti_, jni);
  std::erase_if(classes, [&](const LoadedClass& klass) {
    jlong seen = 0;
    jvmti_->GetTag(klass.handle, &seen);
    if (seen == round_) return true;
    if (selection.MayHave(klass.name) || old.MayHave(klass.name)) {
      jvmti_->SetTag(klass.handle, round_);
    }
    return !MustChange(klass, old, selection);
  });
  Retransform(jni, classes);
}

void Transformer::Transform(JNIEnv* jni, const std::shared_ptr<Selection>& selection) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Selection> old = std::exchange(selection_, selection);
  left_alone_ = 0;
  lock.unlock();
  jvmti_->SetEventNotificationMode(selection->empty() ? JVMTI_DISABLE : JVMTI_ENABLE,
                                   JVMTI_EVENT_CLASS_FILE_LOAD_HOOK, nullptr);
  ++round_;
  Sweep(jni, *old, *selection);
  // For classes that had passed the load hook, but were not listed yet.
  Sweep(jni, *old, *selection);
}

void Transformer::WarnOfUnmatched(JNIEnv* jni, std::string_view consequence) {
  if (jvmti_ == nullptr) return;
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
    if (classes.empty()) classes = ListModifiableClasses(jvmti_, jni);
    std::vector<std::string> names = NearNames(jvmti_, classes, glob);
    if (names.empty() && glob.find_first_of(".*") == glob.npos)
      names.push_back(std::string("*.") + glob);
    message.append("no loaded Java method").append(consequence);
    for (const std::string& name : names) {
      message.append(&name == names.data() ? "; did you mean " : " or ").append(name);
    }
    Warn(names.empty() ? message : message + '?');
  }
}

std::vector<std::string> Transformer::TakeWarnings() {
  const std::lock_guard lock(mutex_);
  return std::exchange(warnings_, {});
}

}  // namespace tailfin::jvm
