// Turns copies of another process's stacks into Java frames.
//
// A copy takes microseconds, so even a short wait lasts long enough for it. The walk, which reads
// the JVM's description of its code, can then take its time: code that has just been on a stack is
// freed only after a later collection.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_map>

#include "common/process/hotspot/java_heap.hpp"
#include "common/process/hotspot/java_stack.hpp"
#include "common/walk/hotspot/walker.hpp"

namespace tailfin::hotspot {

struct StackImage {
  enum class Start : uint8_t {
    kAnchor,       // At the frame from which the thread has left Java code.
    kInterrupted,  // At any instruction of generated code. The frame pointer is 0 if unknown.
    kBelowNative,  // Where a walk of the native frames has come to generated code.
  };

  Address thread = 0;  // HotSpot's JavaThread.
  Start start = Start::kAnchor;
  Interruption registers = {};
  Address begin = 0;  // Of `bytes`.
  std::string bytes = {};
};

class StackReader final : private FrameSink<RemoteVm> {
 public:
  StackReader(RemoteVm vm, JavaHeap& heap) : vm_(vm), heap_(heap) {}

  bool IsGeneratedCode(Address pc) const;
  // Nothing if the thread has no anchor. The thread must not run meanwhile; the caller checks that.
  std::optional<StackImage> CopyFromAnchor(Address thread) const;
  // A virtual thread may have outer frames in the heap, which are not in the image. They are kept
  // only if `has_not_run` says so after they have been read.
  JavaStack Walk(const StackImage& image, const std::function<bool()>& has_not_run);
  // For a virtual thread that is not mounted.
  JavaStack WalkParked(Object thread);
  // Call it with CachedMemory::Forget.
  void Forget();

 private:
  bool Add(Method<RemoteVm> method, int bytecode_index, FrameKind kind) override;
  bool Recall(uint64_t call_id) override;
  void Remember() override;
  StackChunk NewestChunk(Address thread) override;
  StackChunk OlderChunk(const StackChunk& chunk) override;

  StackChunk ReadChunk(Object chunk);
  std::shared_ptr<const JavaMethod> Name(Method<RemoteVm> method);

  RemoteVm vm_;
  JavaHeap& heap_;

  // An address may be another method's once a class has been unloaded, so these go at each Forget.
  std::unordered_map<Address, std::shared_ptr<const JavaMethod>> by_address_;
  // These stay. No two calls in compiled code have one id in the life of a JVM.
  std::unordered_map<uint64_t, std::vector<JavaFrame>> calls_;
  std::map<JavaMethod, std::shared_ptr<const JavaMethod>> methods_;
  size_t method_bytes_ = 0;

  // Of the walk that is going on.
  JavaStack stack_;
  uint64_t call_id_ = 0;
  size_t call_begins_at_ = 0;
  std::optional<size_t> chunks_begin_at_;
  Object parked_;
};

}  // namespace tailfin::hotspot
