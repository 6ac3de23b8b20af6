#include "agent/jvm/features/events/field_values.hpp"

#include <bit>

#include "agent/core/allocations.hpp"
#include "agent/core/thread_control.hpp"
#include "agent/jvm/vm/class_names.hpp"
#include "agent/jvm/vm/class_table.hpp"
#include "agent/jvm/vm/java_threads.hpp"
#include "agent/jvm/vm/jni_support.hpp"

namespace tailfin::jvm {
namespace {

using agent::Number;
using wire::FieldKind;

jvmtiEnv* class_environment;
jfieldID thread_id_field;
jfieldID thread_name_field;

void AppendCharacter(uint32_t code, std::string& out) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr uint8_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  out += static_cast<char>(kLeads[more] | code >> 6 * more);
  for (int left = more; left-- > 0;) out += static_cast<char>(0x80 | (code >> 6 * left & 0x3f));
}

}  // namespace

void AppendText(JNIEnv* jni, jstring text, std::string& out) {
  constexpr jsize kPiece = 256;
  constexpr uint32_t kReplacement = 0xfffd;
  const size_t limit = out.size() + wire::kMaxStringSize;
  const jsize length = jni->GetStringLength(text);
  jchar units[kPiece + 1];  // With the second half of a pair that begins in the last place.
  for (jsize done = 0; done < length;) {
    const jsize count = std::min(length - done, kPiece + 1);
    jni->GetStringRegion(text, done, count, units);
    jsize index = 0;
    while (index < std::min(count, kPiece)) {
      uint32_t code = units[index++];
      if (code >> 10 == 0x36 && index < count && units[index] >> 10 == 0x37) {
        code = 0x10000 + ((code & 0x3ff) << 10 | (units[index++] & 0x3ff));
      } else if (code >> 11 == 0x1b) {
        code = kReplacement;
      }
      const size_t size = out.size();
      AppendCharacter(code, out);
      if (out.size() > limit) return out.resize(size);
    }
    done += index;
  }
}

void FieldValues::Initialize(jvmtiEnv* jvmti, JNIEnv* jni) {
  class_environment = jvmti;
  thread_id_field = FindField(jni, "java/lang/Thread", "tid", "J");
  thread_name_field = FindField(jni, "java/lang/Thread", "name", "Ljava/lang/String;");
}

FieldValues::FieldValues(JNIEnv* jni, jobject event, std::span<const JavaField> fields)
    : fields_(fields) {
  for (size_t index = 0; index < fields.size(); ++index) values_[index] = Read(jni, event, index);
  // Only now have the texts stopped moving.
  const char* next = texts_.data();
  for (size_t index = 0; index < fields.size(); ++index) {
    if (fields[index].kind != FieldKind::kString || values_[index].string.data == nullptr) continue;
    values_[index].string.data = next;
    next += values_[index].string.size;
  }
}

agent::Value FieldValues::Read(JNIEnv* jni, jobject event, size_t index) {
  const auto [id, kind] = fields_[index];
  switch (kind) {
    case FieldKind::kBool:
      return Number(jni->GetBooleanField(event, id));
    case FieldKind::kByte:
    case FieldKind::kUnsignedByte:
      return tailfin_int(jni->GetByteField(event, id));
    case FieldKind::kShort:
    case FieldKind::kUnsignedShort:
      return tailfin_int(jni->GetShortField(event, id));
    case FieldKind::kChar:
      return Number(jni->GetCharField(event, id));
    case FieldKind::kInt:
    case FieldKind::kUnsignedInt:
      return tailfin_int(jni->GetIntField(event, id));
    case FieldKind::kLong:
    case FieldKind::kUnsignedLong:
      return tailfin_int(jni->GetLongField(event, id));
    case FieldKind::kFloat:
      return Number(std::bit_cast<uint64_t>(double{jni->GetFloatField(event, id)}));
    case FieldKind::kDouble:
      return Number(std::bit_cast<uint64_t>(jni->GetDoubleField(event, id)));
    default:
      break;
  }
  jobject object = jni->GetObjectField(event, id);
  if (object == nullptr) return tailfin_text(nullptr, 0);
  if (kind == FieldKind::kString) {
    const size_t before = texts_.size();
    AppendText(jni, static_cast<jstring>(object), texts_);
    jni->DeleteLocalRef(object);
    return tailfin_text("", texts_.size() - before);
  }
  if (artifacts_.empty()) AdmitLocalReferences(jni, 2 * wire::kMaxFields);
  artifacts_.push_back(kind == FieldKind::kClass
                           ? DescribeClass(jni, static_cast<jclass>(object), index)
                           : DescribeThread(jni, object, index));
  return Number(0);
}

// The class table has neither arrays, primitive types nor classes that are not linked yet.
FieldValues::Artifact FieldValues::DescribeClass(JNIEnv* jni, jclass klass, size_t field) {
  Artifact artifact{field, wire::Artifact::kClass};
  jint status = 0;
  class_environment->GetClassStatus(klass, &status);
  if ((status & JVMTI_CLASS_STATUS_PREPARED) != 0) artifact.klass = KlassOf(jni, klass);
  if (artifact.klass.address() != 0) return artifact;
  JvmtiResult<char> signature(class_environment);
  const bool is_array =
      (status & JVMTI_CLASS_STATUS_ARRAY) != 0 &&
      class_environment->GetClassSignature(klass, signature.out(), nullptr) == JVMTI_ERROR_NONE;
  artifact.name = is_array ? signature.get() : ClassName(class_environment, klass);
  return artifact;
}

FieldValues::Artifact FieldValues::DescribeThread(JNIEnv* jni, jthread thread, size_t field) {
  Artifact artifact{field, wire::Artifact::kThread};
  const uint64_t java_id = jni->GetLongField(thread, thread_id_field);
  const ThreadRecord* const self = CurrentJavaThread();
  if (self != nullptr && self->id == java_id) return artifact;
  artifact.java_id = java_id;
  artifact.name = ReadStringField(jni, thread, thread_name_field);
  const VmClass type = KlassOf(jni, jni->GetObjectClass(thread));
  artifact.is_virtual = type.address() != 0 && type.name() == "java/lang/VirtualThread";
  return artifact;
}

wire::TraceId FieldValues::Announce(agent::Writer& writer, const Artifact& artifact) {
  if (artifact.klass.address() != 0) return UseClass(writer, artifact.klass);
  if (artifact.kind == wire::Artifact::kClass) return UseNamedClass(writer, artifact.name);
  if (artifact.java_id == 0) return writer.AnnounceThread() ? writer.thread() : 0;
  return UseJavaThread(writer, artifact.java_id, artifact.name, artifact.is_virtual);
}

const agent::Value* FieldValues::Use(agent::Writer& writer) {
  for (const Artifact& artifact : artifacts_) {
    values_[artifact.field] = Number(Announce(writer, artifact));
  }
  return values_;
}

}  // namespace tailfin::jvm
