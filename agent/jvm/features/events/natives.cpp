#include "agent/jvm/features/events/natives.hpp"

#include <pthread.h>

#include <bit>
#include <cstddef>
#include <forward_list>
#include <mutex>

#include "agent/core/agent.hpp"
#include "agent/core/thread_control.hpp"
#include "agent/core/triggers.hpp"
#include "agent/jvm/features/events/call_sites.hpp"
#include "agent/jvm/features/events/field_values.hpp"
#include "agent/jvm/features/events/jfr_clock.hpp"
#include "agent/jvm/instrument/native_method.hpp"
#include "agent/jvm/instrument/own_classes.hpp"
#include "agent/jvm/vm/java_threads.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/mixed_stack.hpp"
#include "agent/jvm/vm/virtual_thread.hpp"

TAILFIN_EMBED_CLASS(tailfin_event_hooks, TAILFIN_EVENT_CLASSES "s.class");
TAILFIN_EMBED_CLASS(tailfin_event_clock, TAILFIN_EVENT_CLASSES "Clock.class");
TAILFIN_EMBED_CLASS(tailfin_event_handler, TAILFIN_EVENT_CLASSES "Handler.class");
TAILFIN_EMBED_CLASS(tailfin_event_stream, TAILFIN_EVENT_CLASSES "Stream.class");
TAILFIN_EMBED_CLASS(tailfin_event_texts, TAILFIN_EVENT_CLASSES "Texts.class");
TAILFIN_EMBED_CLASS(tailfin_event_type, TAILFIN_EVENT_CLASSES "Type.class");
TAILFIN_EMBED_CLASS(tailfin_event_types, TAILFIN_EVENT_CLASSES "Types.class");
TAILFIN_EMBED_CLASS(tailfin_event_writer, TAILFIN_EVENT_CLASSES "Writer.class");

namespace tailfin::jvm {
namespace {

using agent::EventType;
using agent::Lane;
using agent::ThreadState;
using wire::FieldKind;

// How the names of all those classes begin.
constexpr char kOwnClasses[] = "java/lang/TailfinEvent";

// Never freed. Equal ones are made once, so reloading a class adds none.
struct JavaType {
  bool operator==(const JavaType&) const = default;

  EventType* type;
  std::vector<JavaField> fields;
};

jvmtiEnv* environment;
// The JVM's lock on the initialization of TailfinEventStream publishes what Connect stores.
constinit JfrClock jfr_clock;
constinit std::mutex types_mutex;
std::forward_list<JavaType>* types;

// Lets java.base call JFR's clock and read its annotations. Once, when the first event is used.
jboolean JNICALL Connect(JNIEnv* jni, jclass hooks) {
  jclass jvm_class = jni->FindClass("jdk/jfr/internal/JVM");
  if (jvm_class == nullptr) return JNI_FALSE;
  jobject base = jni->GetModule(hooks);
  jobject jfr = jni->GetModule(jvm_class);
  FieldValues::Initialize(environment, jni);
  return environment->AddModuleReads(base, jfr) == JVMTI_ERROR_NONE &&
         environment->AddModuleExports(jfr, "jdk.jfr.internal", base) == JVMTI_ERROR_NONE &&
         jfr_clock.Calibrate(jni, jvm_class);
}

// Java code finds agent::current_thread from the VM's thread, at a fixed distance from its pthread.
bool CanWriteFromJava() {
  const ThreadRecord* const thread = CurrentJavaThread();
  return vm.version >= 17 && thread != nullptr && vm.thread.os_thread != kAbsent &&
         vm.thread.pthread != kAbsent &&
         Load<pthread_t>(Load(thread->vm_thread + vm.thread.os_thread) + vm.thread.pthread) ==
             pthread_self();
}

std::string TextOf(JNIEnv* jni, jobject string) {
  std::string text;
  AppendText(jni, static_cast<jstring>(string), text);
  jni->DeleteLocalRef(string);
  return text;
}

std::vector<std::string> TextsOf(JNIEnv* jni, jobjectArray strings) {
  std::vector<std::string> texts(strings != nullptr ? jni->GetArrayLength(strings) : 0);
  for (jsize index = 0; index < std::ssize(texts); ++index) {
    texts[index] = TextOf(jni, jni->GetObjectArrayElement(strings, index));
  }
  return texts;
}

// Java code gets every offset from Constant. These are the widths with which it reads and writes,
// and the order in which it packs a record's header into one word.
template <size_t kWidth, class... Types>
constexpr bool kAllHaveWidth = ((sizeof(Types) == kWidth) && ...);
static_assert(
    kAllHaveWidth<8, decltype(Lane::holder), decltype(Lane::cursor), decltype(Lane::epoch),
                  decltype(wire::Header::epoch), decltype(EventType::tag), wire::Ticks>);
static_assert(
    kAllHaveWidth<4, decltype(wire::ThreadSlot::busy)::value_type,
                  decltype(wire::ThreadSlot::state), decltype(wire::BlockHeader::committed),
                  decltype(EventType::id), decltype(EventType::triggers)>);
static_assert(kAllHaveWidth<1, decltype(EventType::enabled)>);
static_assert(std::bit_cast<uint64_t>(wire::RecordHeader{1, 2}) == 0x2'0000'0001);

// What TailfinEventStream must know so that Java code can write records. A member gives its offset.
jlong JNICALL Constant(JNIEnv* jni, jclass /*hooks*/, jstring name) {
  constexpr size_t kLane = offsetof(ThreadState, lanes);
  const std::pair<std::string_view, uint64_t> constants[] = {
      {"can write", CanWriteFromJava()},
      {"needs texts", vm.version < 24},
      {"JfrClock::is_costly", jfr_clock.is_costly()},
      {"JfrClock::offset", reinterpret_cast<Address>(jfr_clock.offset_place())},
      {"JfrClock::good_until", reinterpret_cast<Address>(jfr_clock.good_until_place())},
      {"JfrClock::scale", std::bit_cast<uint64_t>(jfr_clock.scale())},
      {"ticks in a second", static_cast<uint64_t>(jfr_clock.ticks_in_nanosecond() * 1e9)},
      {"kNullString", wire::kNullString},
      {"kHeldByJava", Lane::kHeldByJava},
      {"event::start", sizeof(wire::RecordHeader)},
      {"event::end", sizeof(wire::RecordHeader) + sizeof(wire::Ticks)},
      {"event::fields", sizeof(wire::RecordHeader) + 2 * sizeof(wire::Ticks)},
      {"Stream::live", reinterpret_cast<Address>(agent::Stream::AddressOfLive())},
      {"ThreadState::header", offsetof(ThreadState, header)},
      {"Header::epoch", offsetof(wire::Header, epoch)},
      {"JavaThread::osthread", vm.thread.os_thread},
      {"OSThread::pthread_id", vm.thread.pthread},
      {"pthread::current_thread",
       reinterpret_cast<Address>(&agent::current_thread) - pthread_self()},
      {"ThreadState::stream", offsetof(ThreadState, stream)},
      {"ThreadState::slot", offsetof(ThreadState, calls) + offsetof(agent::CallStack, slot)},
      {"ThreadState::holder", kLane + offsetof(Lane, holder)},
      {"ThreadState::cursor", kLane + offsetof(Lane, cursor)},
      {"ThreadState::end", kLane + offsetof(Lane, end)},
      {"ThreadState::block", kLane + offsetof(Lane, block)},
      {"ThreadState::epoch", kLane + offsetof(Lane, epoch)},
      {"ThreadSlot::busy", offsetof(wire::ThreadSlot, busy)},
      {"ThreadSlot::state", offsetof(wire::ThreadSlot, state)},
      {"BlockHeader::committed", offsetof(wire::BlockHeader, committed)},
      {"JavaType::type", offsetof(JavaType, type)},
      {"EventType::id", offsetof(EventType, id)},
      {"EventType::tag", offsetof(EventType, tag)},
      {"EventType::enabled", offsetof(EventType, enabled)},
      {"EventType::triggers", offsetof(EventType, triggers)},
  };
  const std::string wanted = TextOf(jni, name);
  for (const auto& [known, value] : constants) {
    if (known == wanted) return static_cast<jlong>(value);
  }
  jni->ThrowNew(jni->FindClass("java/lang/NoSuchFieldError"), wanted.c_str());
  return 0;
}

// Java code has no way to prefetch, so the native methods that it calls do so for it.
void PrefetchAhead(const Lane& lane, size_t distance) {
  if (lane.end - lane.cursor > static_cast<ptrdiff_t>(distance)) {
    agent::PrefetchForWrite(lane.cursor + distance);
  }
}

void PrefetchStartOf(const Lane& lane) {
  constexpr size_t kLineSize = 64;
  for (size_t ahead = kLineSize; ahead <= agent::kPrefetchDistance; ahead += kLineSize) {
    PrefetchAhead(lane, ahead);
  }
}

jlong JNICALL ReadCycles(JNIEnv* /*jni*/, jclass /*hooks*/) {
  if (const ThreadState* const thread = agent::current_thread) {
    PrefetchAhead(thread->lanes[0], agent::kPrefetchDistance);
  }
  return static_cast<jlong>(wire::ReadTicks(wire::ClockKind::kCycleCounter));
}

void JNICALL RenewClock(JNIEnv* /*jni*/, jclass /*hooks*/) { jfr_clock.Renew(); }

FieldKind KindOf(char letter) {
  using enum FieldKind;
  constexpr FieldKind kKinds[] = {kBool,  kByte,   kUnsignedByte, kShort, kUnsignedShort,
                                  kChar,  kInt,    kUnsignedInt,  kLong,  kUnsignedLong,
                                  kFloat, kDouble, kString,       kClass, kThread};
  return kKinds[std::string_view("ZBbSsCIiJjFDLKT").find(letter)];
}

// Takes the type's name, its label and a name for each field; a letter for each field; and the
// notes of wire::Artifact. Gives a JavaType, or 0 if it breaks a limit.
jlong JNICALL Define(JNIEnv* jni, jclass /*hooks*/, jobjectArray java_names, jstring java_kinds,
                     jobjectArray fields, jobjectArray java_notes, jboolean has_stack,
                     jboolean is_on) {
  const std::vector<std::string> names = TextsOf(jni, java_names);
  const std::string kinds = TextOf(jni, java_kinds);
  JavaType java{};
  std::vector<agent::FieldSpec> specs;
  for (jsize index = 0; index < std::ssize(kinds); ++index) {
    jobject field = jni->GetObjectArrayElement(fields, index);
    java.fields.push_back({jni->FromReflectedField(field), KindOf(kinds[index])});
    if (java.fields.back().id == nullptr) return 0;
    specs.push_back({names[2 + index], java.fields.back().kind});
    jni->DeleteLocalRef(field);
  }
  const std::vector<std::string> texts = TextsOf(jni, java_notes);
  std::vector<std::string_view> notes;
  notes.reserve(texts.size());
  for (const std::string_view text : texts) notes.push_back(text.substr(0, wire::kMaxNameSize));
  const uint32_t flags = wire::kHasDuration | (has_stack != JNI_FALSE ? wire::kHasStack : 0U);
  java.type =
      agent::RegisterType({names[0], names[1], flags, true, is_on == JNI_FALSE, notes}, specs);
  if (java.type == nullptr) return 0;
  const std::lock_guard lock(types_mutex);
  const auto known = std::ranges::find(*types, java);
  return reinterpret_cast<jlong>(known != types->end() ? &*known
                                                       : &types->emplace_front(std::move(java)));
}

// Defines TailfinEventWriter anew, with digits for the last word of its name.
jclass JNICALL CopyWriter(JNIEnv* jni, jclass /*hooks*/) {
  constexpr std::string_view kTemplate = "java/lang/TailfinEventWriter";
  static constinit std::atomic<int> next_number{100'000};  // Guards no data.
  const std::string number = std::to_string(next_number++);
  std::string bytes(tailfin_event_writer_begin, tailfin_event_writer_end);
  number.copy(&bytes[bytes.find(kTemplate) + strlen(kOwnClasses)], strlen("Writer"));
  return jni->DefineClass(nullptr, nullptr, reinterpret_cast<const jbyte*>(bytes.data()),
                          static_cast<jsize>(bytes.size()));
}

wire::TraceId TakeStack(agent::Writer& writer, const void* skipped_classes) {
  return agent::TakeStackWith(writer, WalkJavaCaller, skipped_classes);
}

// As Writer::Emit, but for the thread that `calls` belongs to, and with Java's frames for a
// trigger.
void Write(agent::Writer& writer, agent::CallStack& calls, EventType& type,
           agent::Circumstances circumstances, FieldValues& values) {
  const auto is_on = [&] { return (CurrentState(calls) & wire::ThreadSlot::kOff) == 0; };
  const auto write = [&] {
    if ((type.flags & wire::kHasStack) != 0) circumstances.stack = TakeStack(writer, kOwnClasses);
    writer.EmitFor(calls, type, circumstances, values.Use(writer));
  };
  const bool was_on = is_on();
  if (was_on) write();
  if (const uint32_t triggers = type.triggers) {
    agent::TestEvent(triggers, {writer, calls, {TakeStack, kOwnClasses}, circumstances.stack});
    if (!was_on && is_on()) write();
  }
}

// The thread is null unless it is virtual. The event is null if the heap had no room for its copy.
void JNICALL EmitEvent(JNIEnv* jni, jclass /*hooks*/, const JavaType* java, jobject event,
                       wire::Ticks start, wire::Ticks end, jthread virtual_thread) {
  if (event == nullptr) {
    agent::Stream* const stream = agent::Stream::Live();
    if (stream != nullptr) stream->CountLoss(wire::LossCause::kBufferFull, 0);
    return;
  }
  FieldValues values(jni, event, java->fields);
  const NamedVirtualThread named(jni, virtual_thread);
  agent::Writer writer;
  if (!writer) return;
  const agent::VirtualThread thread = named.get();
  if (thread.id == 0) {
    const Lane& lane = agent::current_thread->lanes[0];
    const wire::BlockHeader* const block = lane.block;
    Write(writer, agent::current_thread->calls, *java->type, {start, end}, values);
    if (lane.block != block) PrefetchStartOf(lane);
    return;
  }
  agent::Stream& stream = *agent::current_thread->stream;
  if (agent::CallStack* const calls = stream.calls().FindVirtual(thread.id)) {
    Write(writer, *calls, *java->type, {start, end}, values);
  } else if (agent::CallStack* const lent = agent::detail::AdmitVirtualThread(writer, thread)) {
    Write(writer, *lent, *java->type, {start, end}, values);
    stream.calls().RemoveVirtual(*lent);
  } else {
    stream.CountLoss(wire::LossCause::kTooManyThreads, 0);
  }
}

void JNICALL Notice(JNIEnv* jni, jclass /*hooks*/, jstring what, jstring why) {
  NoticeOfEvents(TextOf(jni, what) + ": " + TextOf(jni, why));
}

bool DefineHelper(JNIEnv* jni, const jbyte* begin, const jbyte* end) {
  jclass defined = jni->DefineClass(nullptr, nullptr, begin, static_cast<jsize>(end - begin));
  jni->ExceptionClear();
  jni->DeleteLocalRef(defined);
  return defined != nullptr;
}

// Another thread may have been first.
jboolean JNICALL DefineTypes(JNIEnv* jni, jclass /*hooks*/) {
  if (DefineHelper(jni, tailfin_event_types_begin, tailfin_event_types_end)) return JNI_TRUE;
  const bool is_defined = jni->FindClass("java/lang/TailfinEventTypes") != nullptr;
  jni->ExceptionClear();
  return is_defined ? JNI_TRUE : JNI_FALSE;
}

bool Bind(jvmtiEnv* /*jvmti*/, JNIEnv* jni, jclass hooks) {
  const JNINativeMethod natives[] = {
      NativeMethod("defineTypes", "()Z", DefineTypes),
      NativeMethod("connect", "()Z", Connect),
      NativeMethod("constant", "(Ljava/lang/String;)J", Constant),
      NativeMethod("readCycles", "()J", ReadCycles),
      NativeMethod("renewClock", "()V", RenewClock),
      NativeMethod("define",
                   "([Ljava/lang/String;Ljava/lang/String;[Ljava/lang/reflect/Field;"
                   "[Ljava/lang/String;ZZ)J",
                   Define),
      NativeMethod("copyWriter", "()Ljava/lang/Class;", CopyWriter),
      NativeMethod("emit", "(JLjava/lang/Object;JJLjava/lang/Thread;)V", EmitEvent),
      NativeMethod("notice", "(Ljava/lang/String;Ljava/lang/String;)V", Notice),
  };
  return jni->RegisterNatives(hooks, natives, std::size(natives)) == JNI_OK;
}

}  // namespace

bool DefineEventHooks(jvmtiEnv* jvmti, JNIEnv* jni) {
  environment = jvmti;
  types = new std::forward_list<JavaType>;
  jfr_clock.BeginCalibration();
  return DefineHelper(jni, tailfin_event_clock_begin, tailfin_event_clock_end) &&
         DefineHelper(jni, tailfin_event_handler_begin, tailfin_event_handler_end) &&
         DefineHelper(jni, tailfin_event_stream_begin, tailfin_event_stream_end) &&
         DefineHelper(jni, tailfin_event_texts_begin, tailfin_event_texts_end) &&
         DefineHelper(jni, tailfin_event_type_begin, tailfin_event_type_end) &&
         DefineClassWithNatives(jvmti, jni, kEventHookClass,
                                {tailfin_event_hooks_begin, tailfin_event_hooks_end}, Bind);
}

void NoticeOfEvents(std::string_view message) {
  constexpr int kMost = 20;
  static constinit std::atomic<int> count{0};  // Guards no data.
  if (count >= kMost) return;
  if (count++ < kMost) agent::RecordNotice(message);
}

}  // namespace tailfin::jvm
