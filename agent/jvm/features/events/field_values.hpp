// The fields of one event object. They are read first, since JNI can wait for the collector and a
// write must be short.
#pragma once

#include <jvmti.h>

#include <span>
#include <string>
#include <vector>

#include "agent/core/writer.hpp"
#include "agent/jvm/vm/metadata.hpp"

namespace tailfin::jvm {

struct JavaField {
  bool operator==(const JavaField&) const = default;

  jfieldID id;
  wire::FieldKind kind;
};

// Appends at most wire::kMaxStringSize bytes of UTF-8.
void AppendText(JNIEnv* jni, jstring text, std::string& out);

class FieldValues {
 public:
  // Call it once, before any is made.
  static void Initialize(jvmtiEnv* jvmti, JNIEnv* jni);

  // Local references keep the classes loaded until the native method returns.
  FieldValues(JNIEnv* jni, jobject event, std::span<const JavaField> fields);

  // Announces the classes and threads, and gives a value for each field.
  const agent::Value* Use(agent::Writer& writer);

 private:
  // A class or a thread.
  struct Artifact {
    size_t field;
    wire::Artifact kind;
    VmClass klass{0};  // If the class table has it; otherwise the rest describes it.
    std::string name = {};
    uint64_t java_id = 0;  // Of a thread; 0 for the calling one.
    bool is_virtual = false;
  };

  agent::Value Read(JNIEnv* jni, jobject event, size_t index);
  static Artifact DescribeClass(JNIEnv* jni, jclass klass, size_t field);
  static Artifact DescribeThread(JNIEnv* jni, jthread thread, size_t field);
  static wire::TraceId Announce(agent::Writer& writer, const Artifact& artifact);

  std::span<const JavaField> fields_;
  agent::Value values_[wire::kMaxFields];
  std::string texts_;
  std::vector<Artifact> artifacts_;
};

}  // namespace tailfin::jvm
