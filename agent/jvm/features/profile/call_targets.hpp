// Finds the method that a virtual call reaches, as the JVM selects it (JVMS 5.4.6). It runs no Java
// code, initializes no class and keeps none alive.
#pragma once

#include <jvmti.h>

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "agent/jvm/instrument/classfile/constant_pool.hpp"

namespace tailfin::jvm {

class CallTargets {
 public:
  explicit CallTargets(jvmtiEnv* jvmti) : jvmti_(jvmti) {}

  // Gives the class that declares it. It leaves local references in the caller's frame.
  std::string FindHolder(JNIEnv* jni, jclass receiver, const classfile::MemberReference& called);

 private:
  struct Declarations {
    // Null if the class declares no such instance method.
    const jint* ModifiersOf(const classfile::MemberReference& method) const;

    std::string name;
    std::unordered_map<size_t, jint> modifiers;  // By a hash of the name and descriptor.
  };
  using Shared = std::shared_ptr<const Declarations>;

  Shared DeclarationsOf(jclass klass);
  void AddInterfaces(JNIEnv* jni, jclass klass, std::vector<jclass>& interfaces) const;
  std::string FindDefault(JNIEnv* jni, const std::vector<jclass>& classes,
                          const classfile::MemberReference& called);

  jvmtiEnv* jvmti_;
  std::mutex mutex_;  // Nothing is asked of the JVM under it.
  std::unordered_map<size_t, Shared> known_;
};

}  // namespace tailfin::jvm
