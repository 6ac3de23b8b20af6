// Keeps the code of the JVM's classes in step with a selection.
//
// The JVM holds each class's original bytes and hands them to the load hook again at every
// retransformation. So probes are never taken out: the hook just leaves the class as it is.
// Several transformers compose, in the order in which their environments were made.
#pragma once

#include <jvmti.h>

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "agent/jvm/instrument/classfile/class_file.hpp"
#include "agent/jvm/instrument/loaded_classes.hpp"
#include "agent/jvm/instrument/selection.hpp"
#include "agent/jvm/vm/worker.hpp"

namespace tailfin::jvm {

inline constexpr std::string_view kAppliesLater = ", but will apply to classes that load later";

// On the link thread. Runs a job that transforms, and gives notice if it cannot wait for its end.
void AwaitTransformation(Job& job);

// A transformer must never be freed once it has been started.
class Transformer {
 public:
  // `purpose` completes a warning, as "traced" does in "Svc.handle is not traced".
  explicit Transformer(const char* purpose) : purpose_(purpose) {}

  // Takes an environment of its own, since the power to retransform makes the JVM keep more about
  // its code. If that fails, it warns and gives false.
  bool Start(jvmtiEnv* jvmti, JNIEnv* jni);
  bool is_started() const { return jvmti_ != nullptr; }

  // Call it after Start, on one thread at a time. Classes that are loaded later follow the
  // selection too.
  void Transform(JNIEnv* jni, const std::shared_ptr<Selection>& selection);

  // Adds a warning for each part of the patterns that has found no code so far.
  void WarnOfUnmatched(JNIEnv* jni, std::string_view consequence);
  // At launch the application's classes are yet to load, so a pattern is judged at the end.
  void WarnAtExit(JavaVM* java);
  void Warn(std::string message);
  // The warnings since the last call, from any thread. The link thread is woken for each.
  std::vector<std::string> TakeWarnings();

 protected:
  ~Transformer() = default;

  // Gives the JVM the class that probes call. It may replace the callbacks of `jvmti`.
  virtual bool DefineHooks(jvmtiEnv* jvmti, JNIEnv* jni) = 0;
  // Gives the reason why a whole class must get no probes, or nothing. The name has dots.
  virtual std::string_view ReasonToSpare(std::string_view name) const;
  // It is called on whichever thread loads the class.
  virtual classfile::Problem AddProbes(classfile::ClassFile& file, classfile::Method& method,
                                       const Selection& selection) = 0;

 private:
  static void JNICALL OnClassFile(jvmtiEnv* jvmti, JNIEnv* jni, jclass redefined, jobject loader,
                                  const char* name, jobject domain, jint size,
                                  const unsigned char* bytes, jint* new_size,
                                  unsigned char** new_bytes);
  std::shared_ptr<Selection> CurrentSelection();
  void WarnLeftAlone(std::string_view name, std::string_view reason);
  std::string Rewrite(Selection& selection, std::string_view bytes);
  bool MustChange(const LoadedClass& klass, Selection& old, Selection& selection);
  void Retransform(JNIEnv* jni, std::span<const LoadedClass> classes);
  void Sweep(JNIEnv* jni, Selection& old, Selection& selection);

  const char* purpose_;
  jvmtiEnv* jvmti_ = nullptr;
  jlong round_ = 0;

  std::mutex mutex_;  // Guards the rest. Nothing is asked of the JVM under it.
  std::shared_ptr<Selection> selection_ = std::make_shared<Selection>();
  std::vector<std::string> warnings_;
  size_t left_alone_ = 0;  // Under this selection.
};

}  // namespace tailfin::jvm
