// The class of any object, for an event to name. Make it before the write begins.
#pragma once

#include "agent/core/allocations.hpp"
#include "agent/jvm/vm/class_table.hpp"
#include "agent/jvm/vm/jni_support.hpp"

namespace tailfin::jvm {

// The table of classes knows no arrays.
class ObjectClass {
 public:
  ObjectClass(jvmtiEnv* jvmti, JNIEnv* jni, jclass mirror)
      : klass_(KlassOf(jni, mirror)),
        name_(klass_.address() == 0 ? InternalName(jvmti, mirror) : "") {}

  wire::TraceId Use(agent::Writer& writer) const {
    if (klass_.address() != 0) {
      return klass_.name().starts_with('[') ? UseNamedClass(writer, klass_.name())
                                            : UseClass(writer, klass_);
    }
    return name_.empty() ? 0 : UseNamedClass(writer, name_);
  }

 private:
  VmClass klass_;
  std::string name_;  // Only where the VM's own class cannot be found.
};

}  // namespace tailfin::jvm
