#include "agent/jvm/features/inspection/field_names.hpp"

#include <span>

#include "agent/jvm/vm/jni_support.hpp"

namespace tailfin::jvm {
namespace {

void AppendOwnFields(jvmtiEnv* jvmti, jclass klass, std::vector<std::string>& names) {
  jint count = 0;
  JvmtiResult<jfieldID> fields(jvmti);
  if (jvmti->GetClassFields(klass, &count, fields.out()) != JVMTI_ERROR_NONE) return;
  for (jfieldID field : std::span(fields.get(), count)) {
    JvmtiResult<char> name(jvmti);
    jvmti->GetFieldName(klass, field, name.out(), nullptr, nullptr);
    names.emplace_back(name.get() != nullptr ? name.get() : "");
  }
}

void CollectInterfaces(jvmtiEnv* jvmti, JNIEnv* jni, jclass klass, std::vector<jclass>& all) {
  jint count = 0;
  JvmtiResult<jclass> direct(jvmti);
  if (jvmti->GetImplementedInterfaces(klass, &count, direct.out()) != JVMTI_ERROR_NONE) return;
  AdmitLocalReferences(jni, count + static_cast<jint>(all.size()));
  for (jclass one : std::span(direct.get(), count)) {
    if (std::ranges::any_of(
            all, [&](jclass known) { return jni->IsSameObject(known, one) != JNI_FALSE; }))
      continue;
    all.push_back(one);
    CollectInterfaces(jvmti, jni, one, all);
  }
}

}  // namespace

// JVMTI counts the fields of all interfaces first, and then those of each class from Object down.
std::vector<std::string> ListFieldsOfWalk(jvmtiEnv* jvmti, JNIEnv* jni, jclass klass) {
  const LocalFrame references(jni, 256);
  std::vector<jclass> lineage, interfaces;
  for (jclass next = klass; next != nullptr; next = jni->GetSuperclass(next)) {
    lineage.insert(lineage.begin(), next);
    CollectInterfaces(jvmti, jni, next, interfaces);
  }
  std::vector<std::string> names;
  for (jclass one : interfaces) AppendOwnFields(jvmti, one, names);
  for (jclass one : lineage) AppendOwnFields(jvmti, one, names);
  return names;
}

}  // namespace tailfin::jvm
