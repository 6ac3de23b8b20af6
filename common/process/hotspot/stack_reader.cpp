#include "common/process/hotspot/stack_reader.hpp"

#include <span>

#include "common/base/java_names.hpp"
#include "common/process/symbols/process_memory.hpp"
#include "common/walk/hotspot/walker_steps.hpp"

namespace tailfin::hotspot {
namespace {

constexpr size_t kLargestImage = 512 << 10;
constexpr size_t kMostMethodBytes = 32 << 20;
constexpr size_t kMostCalls = 1 << 14;
constexpr size_t kMostFramesOfCall = 32;

constexpr JavaField kContinuation{"java/lang/Thread", "cont"};
constexpr JavaField kTail{"jdk/internal/vm/Continuation", "tail"};
constexpr JavaField kParent{"jdk/internal/vm/StackChunk", "parent"};
constexpr JavaField kTop{"jdk/internal/vm/StackChunk", "sp"};
constexpr JavaField kBottom{"jdk/internal/vm/StackChunk", "bottom"};

size_t BytesOf(const JavaMethod& method) {
  return 2 * (sizeof method + method.holder.size() + method.name.size() + method.descriptor.size());
}

}  // namespace

bool StackReader::IsGeneratedCode(Address pc) const { return IsInCodeCache(pc, vm_); }

std::optional<StackImage> StackReader::CopyFromAnchor(Address thread) const {
  // What the cache has of the thread is too old, and most of a page is not needed.
  const pid_t pid = vm_.memory().pid();

  constexpr size_t kAnchorSize = 3 * kWord;
  const std::string anchor =
      symbols::ReadProcessMemory(pid, thread + vm_->thread.anchor, kAnchorSize);
  const auto word = [](std::string_view bytes, size_t offset) {
    Address value = 0;
    if (offset < bytes.size()) bytes.copy(reinterpret_cast<char*>(&value), sizeof value, offset);
    return value;
  };
  MachineFrame frame{word(anchor, vm_->anchor.pc), word(anchor, vm_->anchor.sp),
                     word(anchor, vm_->anchor.fp)};
  const Address base = Load(vm_, thread + vm_->thread.stack_base);
  if (frame.sp == 0 || frame.sp >= base) return std::nullopt;
  // An anchor without a pc leaves it as the return address, just below the frame.
  StackImage image{.thread = thread, .begin = frame.sp - kWord};
  image.bytes =
      symbols::ReadProcessMemory(pid, image.begin, std::min(base - image.begin, kLargestImage));
  if (frame.pc == 0) frame.pc = word(image.bytes, 0);
  image.registers.frame = frame;
  return image;
}

JavaStack StackReader::Walk(const StackImage& image, const std::function<bool()>& has_not_run) {
  chunks_begin_at_.reset();
  const Address base = Load(vm_, image.thread + vm_->thread.stack_base);
  vm_.memory().UseStack(
      {base - Load(vm_, image.thread + vm_->thread.stack_size), base, image.begin, image.bytes});
  JavaWalker<RemoteVm> walker(image.thread, *this, vm_);
  Interruption registers = image.registers;
  MachineFrame& frame = registers.frame;
  if (image.start == StackImage::Start::kAnchor) {
    stack_.truncated = !walker.WalkFromCall(frame);
  } else if (image.start == StackImage::Start::kBelowNative) {
    stack_.truncated = !walker.WalkBelowNative(frame);
  } else {
    const bool lacks_frame = frame.fp == 0 && IsInInterpreter(frame.pc, vm_);
    if (lacks_frame) frame.fp = walker.FindInterpretedFrame(frame.sp);
    stack_.truncated = (lacks_frame && frame.fp == 0) || !walker.WalkInterrupted(registers);
  }
  vm_.memory().UseStack({});
  if (chunks_begin_at_ && !has_not_run()) {
    stack_.frames.resize(*chunks_begin_at_);
    stack_.truncated = true;
  }
  return std::exchange(stack_, {});
}

JavaStack StackReader::WalkParked(Object thread) {
  parked_ = thread;
  stack_.truncated = !JavaWalker<RemoteVm>(0, *this, vm_).WalkParked();
  parked_ = {};
  return std::exchange(stack_, {});
}

void StackReader::Forget() {
  by_address_.clear();
  if (calls_.size() >= kMostCalls || method_bytes_ > kMostMethodBytes / 2) calls_.clear();
  if (method_bytes_ <= kMostMethodBytes / 2) return;
  std::erase_if(methods_, [&](const auto& entry) {
    if (entry.second.use_count() > 1) return false;
    method_bytes_ -= BytesOf(entry.first);
    return true;
  });
}

std::shared_ptr<const JavaMethod> StackReader::Name(Method<RemoteVm> method) {
  std::shared_ptr<const JavaMethod>& named = by_address_[method.address()];
  if (named) return named;
  const Class<RemoteVm> holder = method.holder();
  const JavaMethod read{ClassName(holder.name(), holder.is_hidden()),
                        FromModifiedUtf8(method.name()),
                        FromModifiedUtf8(method.descriptor()),
                        holder.modifiers(),
                        method.modifiers(),
                        holder.is_hidden()};
  if (read.holder.empty() || read.name.empty() || !read.descriptor.starts_with('(')) return nullptr;
  if (const auto known = methods_.find(read); known != methods_.end()) return named = known->second;
  if (method_bytes_ > kMostMethodBytes) return nullptr;
  method_bytes_ += BytesOf(read);
  return named = methods_[read] = std::make_shared<const JavaMethod>(read);
}

bool StackReader::Add(Method<RemoteVm> method, int bytecode_index, FrameKind kind) {
  std::shared_ptr<const JavaMethod> named = Name(method);
  if (!named || stack_.frames.size() >= settings::kMaxFrames) return false;
  const int line = bytecode_index >= 0 ? method.Line(bytecode_index) : -1;
  stack_.frames.push_back({std::move(named), line, bytecode_index, kind});
  return true;
}

bool StackReader::Recall(uint64_t call_id) {
  call_id_ = call_id;
  call_begins_at_ = stack_.frames.size();
  const auto known = calls_.find(call_id);
  if (known == calls_.end() || call_begins_at_ + known->second.size() > settings::kMaxFrames) {
    return false;
  }
  stack_.frames.insert(stack_.frames.end(), known->second.begin(), known->second.end());
  return true;
}

void StackReader::Remember() {
  const auto frames = std::span(stack_.frames).subspan(call_begins_at_);
  if (calls_.size() < kMostCalls && frames.size() <= kMostFramesOfCall) {
    calls_[call_id_].assign(frames.begin(), frames.end());
  }
}

StackChunk StackReader::ReadChunk(Object chunk) {
  if (chunk.is_stale || !heap_.IsInstance(chunk, kTop.holder)) return {};
  // The frames follow the fields.
  const Address frames =
      chunk.address +
      Load<uint32_t>(vm_, heap_.ClassOf(chunk) + vm_->heap.instance_bytes) / kWord * kWord;
  return {chunk.address, frames + heap_.Number<uint32_t>(chunk, kTop) * kWord,
          frames + heap_.Number<uint32_t>(chunk, kBottom) * kWord};
}

StackChunk StackReader::NewestChunk(Address thread) {
  chunks_begin_at_ = stack_.frames.size();
  if (parked_)
    return ReadChunk(
        heap_.Follow(heap_.Follow(parked_, {"java/lang/VirtualThread", "cont"}), kTail));
  const Object carrier = heap_.FromVmField(thread + vm_->heap.thread_object);
  return ReadChunk(heap_.Follow(heap_.Follow(carrier, kContinuation), kTail));
}

StackChunk StackReader::OlderChunk(const StackChunk& chunk) {
  return ReadChunk(heap_.Follow({chunk.object}, kParent));
}

}  // namespace tailfin::hotspot
