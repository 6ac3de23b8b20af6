#include "agent/jvm/features/inspection/heap_census.hpp"

#include <vector>

#include "agent/core/agent.hpp"
#include "agent/core/writer.hpp"
#include "agent/jvm/vm/jni_support.hpp"

namespace tailfin::jvm {
namespace {

using wire::FieldKind;

constexpr size_t kMostClasses = 200;

struct Tally {
  jclass klass = nullptr;
  uint64_t objects = 0;
  uint64_t bytes = 0;
};

// A class's tag is its place among the tallies. One that loads meanwhile has none.
jint JNICALL Count(jlong class_tag, jlong size, jlong* /*tag*/, jint /*length*/, void* tallies) {
  Tally& tally = static_cast<Tally*>(tallies)[class_tag];
  ++tally.objects;
  tally.bytes += size;
  return 0;
}

void Record(agent::EventType& type, wire::Ticks time, const std::string& name, const Tally& tally) {
  // Apart from the ids of the class table, which has no arrays, and from those of traced classes.
  const wire::TraceId id = uint64_t{1} << 61 | std::hash<std::string>()(name) >> 4;
  agent::Writer writer;
  if (!writer) return;
  writer.Define(wire::Artifact::kClass, id, {0, 0, 0, 0}, {name});
  const agent::Value values[] = {agent::Number(id), agent::Number(tally.objects),
                                 agent::Number(tally.bytes)};
  writer.Emit(type, {time}, values);
}

}  // namespace

void RecordObjectCounts(jvmtiEnv* jvmti, JNIEnv* jni) {
  const agent::Stream* const stream = agent::Stream::Live();
  agent::EventType* const type = agent::RegisterType(
      {"jdk.ObjectCount", "Object Count"}, {{"objectClass", FieldKind::kClass},
                                            {"count", FieldKind::kLong},
                                            {"totalSize", FieldKind::kLong, wire::Unit::kBytes}});
  if (stream == nullptr || type == nullptr) return;
  const wire::Ticks start = stream->Now();
  jvmtiCapabilities capabilities{};
  capabilities.can_tag_objects = 1;
  if (jvmti->AddCapabilities(&capabilities) != JVMTI_ERROR_NONE) {
    return agent::RecordNotice("the objects are not counted: this JVM lets no agent walk its heap");
  }

  const LocalFrame references(jni);
  std::vector<Tally> tallies(1);
  for (jclass klass : ListClasses(jvmti, jni)) {
    jvmti->SetTag(klass, std::ssize(tallies));
    tallies.push_back({klass});
  }
  jvmtiHeapCallbacks callbacks{};
  callbacks.heap_iteration_callback = Count;
  jvmti->IterateThroughHeap(0, nullptr, &callbacks, tallies.data());

  std::erase_if(tallies, [](const Tally& tally) { return !tally.klass || tally.objects == 0; });
  std::ranges::sort(tallies, std::greater(), &Tally::bytes);
  tallies.resize(std::min(tallies.size(), kMostClasses));
  for (const Tally& tally : tallies) Record(*type, start, InternalName(jvmti, tally.klass), tally);
}

}  // namespace tailfin::jvm
