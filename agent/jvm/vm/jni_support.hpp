// Small conveniences over JNI and JVMTI. None runs Java code.
#pragma once

#include <jvmti.h>

#include <algorithm>
#include <string>
#include <vector>

namespace tailfin::jvm {

// Null if the JVM gives none.
inline jvmtiEnv* NewEnvironment(JavaVM* java) {
  void* jvmti = nullptr;
  return java->GetEnv(&jvmti, JVMTI_VERSION_1_2) == JNI_OK ? static_cast<jvmtiEnv*>(jvmti)
                                                           : nullptr;
}

// Frees the local references made in its scope.
class LocalFrame {
 public:
  explicit LocalFrame(JNIEnv* jni, jint capacity = 16)
      : jni_(jni), pushed_(jni->PushLocalFrame(capacity) == JNI_OK) {
    if (!pushed_) jni->ExceptionClear();
  }
  LocalFrame(const LocalFrame&) = delete;
  LocalFrame& operator=(const LocalFrame&) = delete;
  ~LocalFrame() {
    if (pushed_) jni_->PopLocalFrame(nullptr);
  }

 private:
  JNIEnv* jni_;
  bool pushed_;
};

// -Xcheck:jni prints a warning if a frame holds more references than it has asked for.
inline void AdmitLocalReferences(JNIEnv* jni, jint count) {
  if (jni->EnsureLocalCapacity(count + 16) != JNI_OK) jni->ExceptionClear();
}

// Memory that JVMTI allocates for a result.
template <class T>
class JvmtiResult {
 public:
  explicit JvmtiResult(jvmtiEnv* jvmti) : jvmti_(jvmti) {}
  JvmtiResult(const JvmtiResult&) = delete;
  JvmtiResult& operator=(const JvmtiResult&) = delete;
  ~JvmtiResult() { jvmti_->Deallocate(reinterpret_cast<unsigned char*>(data_)); }

  T** out() { return &data_; }
  T* get() const { return data_; }

 private:
  jvmtiEnv* jvmti_;
  T* data_ = nullptr;
};

// Local references to what a JVMTI function lists.
template <class Reference>
std::vector<Reference> ListReferences(jvmtiEnv* jvmti, JNIEnv* jni,
                                      jvmtiError (jvmtiEnv::*list)(jint*, Reference**)) {
  jint count = 0;
  JvmtiResult<Reference> all(jvmti);
  (jvmti->*list)(&count, all.out());
  AdmitLocalReferences(jni, count);
  std::vector<Reference> references(count);
  std::copy_n(all.get(), count, references.begin());
  return references;
}

inline std::vector<jclass> ListClasses(jvmtiEnv* jvmti, JNIEnv* jni) {
  return ListReferences(jvmti, jni, &jvmtiEnv::GetLoadedClasses);
}

inline std::vector<jthread> ListThreads(jvmtiEnv* jvmti, JNIEnv* jni) {
  return ListReferences(jvmti, jni, &jvmtiEnv::GetAllThreads);
}

// "java/lang/String". An array keeps its signature, as in the JDK's own recordings.
inline std::string InternalName(jvmtiEnv* jvmti, jclass klass) {
  JvmtiResult<char> signature(jvmti);
  if (jvmti->GetClassSignature(klass, signature.out(), nullptr) != JVMTI_ERROR_NONE) return "";
  const std::string_view text = signature.get();
  return std::string(text.starts_with('L') ? text.substr(1, text.size() - 2) : text);
}

// Empty if it is not set. It has the value that the JVM started with.
inline std::string SystemProperty(jvmtiEnv* jvmti, const char* name) {
  JvmtiResult<char> value(jvmti);
  return jvmti->GetSystemProperty(name, value.out()) == JVMTI_ERROR_NONE ? value.get() : "";
}

// Null if this JDK has no such field.
inline jfieldID FindField(JNIEnv* jni, const char* class_name, const char* name, const char* type) {
  jclass klass = jni->FindClass(class_name);
  jfieldID field = klass != nullptr ? jni->GetFieldID(klass, name, type) : nullptr;
  jni->ExceptionClear();
  return field;
}

// Empty if there is no such field or it is null. Only the start of a very long text is kept.
inline std::string ReadStringField(JNIEnv* jni, jobject object, jfieldID field) {
  constexpr jsize kMostCharacters = 256;
  constexpr size_t kMostBytesEach = 3;
  auto* const text = static_cast<jstring>(field ? jni->GetObjectField(object, field) : nullptr);
  if (text == nullptr) return {};
  char bytes[kMostCharacters * kMostBytesEach + 1] = {};
  jni->GetStringUTFRegion(text, 0, std::min(jni->GetStringLength(text), kMostCharacters), bytes);
  jni->ExceptionClear();
  jni->DeleteLocalRef(text);
  return bytes;
}

}  // namespace tailfin::jvm
