// The class of any object, for an event to name. Make it before the write begins.
#pragma once

#include "agent/core/allocations.hpp"
#include "agent/jvm/class_table.hpp"
#include "agent/jvm/jni_support.hpp"

namespace tailfin::jvm {

// The table of classes knows no arrays, and under -Xcheck:jni no class that lacks methods.
class ObjectClass {
 public:
  ObjectClass(jvmtiEnv* jvmti, JNIEnv* jni, jclass mirror)
      : klass_(KlassOf(jvmti, jni, mirror)), signature_(jvmti) {
    if (klass_.address() == 0) jvmti->GetClassSignature(mirror, signature_.out(), nullptr);
  }

  wire::TraceId Use(agent::Writer& writer) const {
    if (klass_.address() != 0) {
      return klass_.name().starts_with('[') ? UseNamedClass(writer, klass_.name())
                                            : UseClass(writer, klass_);
    }
    if (signature_.get() == nullptr) return 0;
    const std::string_view name = signature_.get();
    return UseNamedClass(writer, name.starts_with('L') ? name.substr(1, name.size() - 2) : name);
  }

 private:
  VmClass klass_;
  JvmtiResult<char> signature_;
};

}  // namespace tailfin::jvm
