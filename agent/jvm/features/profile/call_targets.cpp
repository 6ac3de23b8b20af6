#include "agent/jvm/features/profile/call_targets.hpp"

#include <classfile_constants.h>

#include <span>

#include "agent/jvm/vm/jni_support.hpp"

namespace tailfin::jvm {
namespace {

using classfile::MemberReference;

size_t HashOfSignature(std::string_view name, std::string_view descriptor) {
  const std::hash<std::string_view> hash;
  return hash(name) * 31 + hash(descriptor);
}

std::string_view PackageOf(std::string_view name) { return name.substr(0, name.rfind('/') + 1); }

bool IsExported(jint modifiers) { return (modifiers & (JVM_ACC_PUBLIC | JVM_ACC_PROTECTED)) != 0; }

}  // namespace

const jint* CallTargets::Declarations::ModifiersOf(const MemberReference& method) const {
  const auto found = modifiers.find(HashOfSignature(method.name, method.descriptor));
  return found != modifiers.end() ? &found->second : nullptr;
}

CallTargets::Shared CallTargets::DeclarationsOf(jclass klass) {
  constexpr size_t kMostKnown = 4096;
  std::string name = InternalName(jvmti_, klass);
  jint identity = 0;
  jvmti_->GetObjectHashCode(klass, &identity);
  const size_t key = HashOfSignature(name, "") + identity;
  if (const std::lock_guard lock(mutex_); known_.contains(key)) return known_[key];

  auto declarations = std::make_shared<Declarations>();
  declarations->name = std::move(name);
  jint count = 0;
  JvmtiResult<jmethodID> methods(jvmti_);
  jvmti_->GetClassMethods(klass, &count, methods.out());
  for (jmethodID method : std::span(methods.get(), count)) {
    JvmtiResult<char> text(jvmti_);
    JvmtiResult<char> descriptor(jvmti_);
    jint modifiers = 0;
    jvmti_->GetMethodModifiers(method, &modifiers);
    if ((modifiers & JVM_ACC_STATIC) == 0 &&
        jvmti_->GetMethodName(method, text.out(), descriptor.out(), nullptr) == JVMTI_ERROR_NONE) {
      declarations->modifiers[HashOfSignature(text.get(), descriptor.get())] = modifiers;
    }
  }
  const std::lock_guard lock(mutex_);
  if (known_.size() == kMostKnown) known_.clear();
  return known_[key] = std::move(declarations);
}

std::string CallTargets::FindHolder(JNIEnv* jni, jclass receiver, const MemberReference& called) {
  std::vector<jclass> classes;
  for (jclass klass = receiver; klass != nullptr; klass = jni->GetSuperclass(klass)) {
    classes.push_back(klass);
    AdmitLocalReferences(jni, static_cast<jint>(classes.size()));
  }
  // From Object down: to the class that the call names, and then through those that override.
  Shared holder;
  bool is_below_owner = false;
  for (auto klass = classes.rbegin(); klass != classes.rend(); ++klass) {
    const Shared candidate = DeclarationsOf(*klass);
    const bool is_owner = candidate->name == called.owner;
    const bool must_override = is_below_owner && holder != nullptr;
    is_below_owner |= is_owner;
    const jint* const modifiers = candidate->ModifiersOf(called);
    if (modifiers == nullptr) continue;
    if ((*modifiers & JVM_ACC_PRIVATE) != 0) {
      if (is_owner) return candidate->name;
    } else if (!must_override || IsExported(*holder->ModifiersOf(called)) ||
               PackageOf(holder->name) == PackageOf(candidate->name)) {
      holder = candidate;
    }
  }
  return holder != nullptr ? holder->name : FindDefault(jni, classes, called);
}

void CallTargets::AddInterfaces(JNIEnv* jni, jclass klass, std::vector<jclass>& interfaces) const {
  jint count = 0;
  JvmtiResult<jclass> direct(jvmti_);
  jvmti_->GetImplementedInterfaces(klass, &count, direct.out());
  AdmitLocalReferences(jni, count);
  for (jclass interface : std::span(direct.get(), count)) {
    const auto is_same = [&](jclass known) { return jni->IsSameObject(known, interface) != 0; };
    if (std::ranges::none_of(interfaces, is_same)) interfaces.push_back(interface);
  }
}

std::string CallTargets::FindDefault(JNIEnv* jni, const std::vector<jclass>& classes,
                                     const MemberReference& called) {
  std::vector<jclass> interfaces;
  for (jclass klass : classes) AddInterfaces(jni, klass, interfaces);
  jclass most_specific = nullptr;
  std::string holder(called.owner);
  for (size_t index = 0; index < interfaces.size(); ++index) {
    jclass interface = interfaces[index];
    AddInterfaces(jni, interface, interfaces);
    const Shared candidate = DeclarationsOf(interface);
    const jint* const modifiers = candidate->ModifiersOf(called);
    if (modifiers == nullptr || (*modifiers & JVM_ACC_ABSTRACT) != 0) continue;
    if ((*modifiers & JVM_ACC_PRIVATE) != 0) {
      if (candidate->name == called.owner) return candidate->name;
    } else if (most_specific == nullptr || jni->IsAssignableFrom(interface, most_specific) != 0) {
      most_specific = interface;
      holder = candidate->name;
    }
  }
  return holder;
}

}  // namespace tailfin::jvm
