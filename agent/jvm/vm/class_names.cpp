#include "agent/jvm/vm/class_names.hpp"

#include <algorithm>
#include <string_view>

#include "agent/jvm/vm/jni_support.hpp"

namespace tailfin::jvm {
namespace {

std::string_view PrimitiveName(char descriptor) {
  constexpr std::string_view kDescriptors = "ZBCSIJFD";
  constexpr std::string_view kNames[] = {"boolean", "byte",  "char",   "short", "int",
                                         "long",    "float", "double", "void"};
  return kNames[std::min(kDescriptors.find(descriptor), kDescriptors.size())];
}

}  // namespace

std::string ClassName(jvmtiEnv* jvmti, jclass klass) {
  JvmtiResult<char> signature(jvmti);
  if (jvmti->GetClassSignature(klass, signature.out(), nullptr) != JVMTI_ERROR_NONE) return "";
  std::string_view element = signature.get();
  const size_t dimensions = element.find_first_not_of('[');
  element.remove_prefix(dimensions);
  std::string name(element[0] == 'L' ? element.substr(1, element.size() - 2)
                                     : PrimitiveName(element[0]));
  std::replace(name.begin(), name.end(), '/', '.');
  for (size_t count = 0; count < dimensions; ++count) name += "[]";
  return name;
}

std::string ClassNameOf(jvmtiEnv* jvmti, JNIEnv* jni, jobject object) {
  return ClassName(jvmti, jni->GetObjectClass(object));
}

}  // namespace tailfin::jvm
