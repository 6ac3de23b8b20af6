#include "agent/jvm/features/profile/sampled_methods.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "agent/jvm/vm/java_threads.hpp"
#include "agent/jvm/vm/metadata.hpp"
#include "agent/jvm/vm/mixed_stack.hpp"
#include "agent/platform/growing.hpp"
#include "common/walk/native/unwind.hpp"

namespace tailfin::jvm {
namespace {

struct Slot {
  enum State : uint16_t { kFree, kClaimed, kFull };

  // A handler claims it, and its store of kFull releases the text to the reader's load.
  std::atomic<State> state;
  uint16_t size;
  std::array<char, 252> text;
};

constinit std::atomic<uint32_t> next_slot{0};  // Only hands out places, so it has no partner.
// They are mapped before samples are watched.
constinit agent::Lazy<std::array<Slot, 256>> slots;

// A bit for each hash of a method's name. Bits are only ever set, and guard no data.
constexpr size_t kBitsInWord = 64;
constinit std::array<std::atomic<uint64_t>, 4096> stack_hazards{};

std::pair<std::atomic<uint64_t>&, uint64_t> HazardBit(std::string_view holder,
                                                      std::string_view name) {
  const std::hash<std::string_view> hash;
  const size_t index = (hash(holder) * 31 + hash(name)) % (stack_hazards.size() * kBitsInWord);
  return {stack_hazards[index / kBitsInWord], uint64_t{1} << index % kBitsInWord};
}

// Probes can triple a frame. Frameworks alone use some tens of kilobytes.
bool IsDeep(Address thread, Address stack_pointer) {
  constexpr Address kDeep = 64 << 10;
  constexpr Address kPartsOfStack = 8;
  return Load(thread + vm.thread.stack_base) - stack_pointer >
         std::min(kDeep, Load(thread + vm.thread.stack_size) / kPartsOfStack);
}

bool IsOfApplication(VmMethod method) {
  const std::string_view holder = method.holder().name();
  return !holder.starts_with("java/") && !holder.starts_with("jdk/") &&
         !holder.starts_with("sun/") && !method.holder().is_hidden() && !method.is_native();
}

void Publish(VmMethod method) {
  const std::string_view holder = method.holder().name();
  const std::string_view name = method.name();
  Slot& slot = (*slots.get())[next_slot++ % slots.get()->size()];
  Slot::State free = Slot::kFree;
  if (holder.size() + name.size() >= slot.text.size() ||
      !slot.state.compare_exchange_strong(free, Slot::kClaimed)) {
    return;
  }
  slot.size = holder.copy(slot.text.data(), holder.size());
  slot.text[slot.size++] = '.';
  slot.size += name.copy(&slot.text[slot.size], name.size());
  slot.state = Slot::kFull;
}

// Is given all Java frames of one sample, from the leaf. Safe in a signal handler.
class SampledStack final : public FrameObserver {
 public:
  // `thread` is HotSpot's JavaThread, which was interrupted at `stack_pointer`.
  SampledStack(Address thread, Address stack_pointer);

  // It passes over the JDK's classes, so their time goes to the application's method that called
  // them.
  void Add(VmMethod method) override;

 private:
  bool IsRepeated(VmMethod method);

  bool is_deep_;
  bool has_leaf_ = false;
  size_t seen_count_ = 0;
  std::array<uint32_t, 256> seen_{};  // A hash set of the methods so far.
};

SampledStack::SampledStack(Address thread, Address stack_pointer)
    : is_deep_(IsDeep(thread, stack_pointer)) {}

void SampledStack::Add(VmMethod method) {
  if (!IsOfApplication(method)) return;
  if (is_deep_ || IsRepeated(method)) {
    const auto [word, bit] = HazardBit(method.holder().name(), method.name());
    if ((word.load(std::memory_order_relaxed) & bit) == 0) word |= bit;
  }
  if (!std::exchange(has_leaf_, true)) Publish(method);
}

// Once the set is nearly full, it finds only the recursion of the methods nearest the leaf.
bool SampledStack::IsRepeated(VmMethod method) {
  const uint32_t hash = static_cast<uint32_t>(method.address() * 0x9e3779b97f4a7c15 >> 32) | 1;
  size_t at = (hash >> 16) % seen_.size();
  for (; seen_[at] != 0; at = (at + 1) % seen_.size()) {
    if (seen_[at] == hash) return true;
  }
  if (seen_count_ < seen_.size() * 3 / 4) {
    seen_[at] = hash;
    ++seen_count_;
  }
  return false;
}

void WalkWatched(agent::Writer& writer, const ThreadRecord& thread, const ucontext_t& context,
                 agent::StackBuffer& stack) {
  SampledStack observer(thread.vm_thread, walk::Registers::Of(context).sp);
  WalkObserved(writer, thread, context, stack, observer);
}

}  // namespace

void WatchSamples(bool is_wanted) {
  ObserveJavaSamples(is_wanted && slots.Ensure() != nullptr ? WalkWatched : nullptr);
}

bool MayOverflowStack(std::string_view holder, std::string_view name) {
  const auto [word, bit] = HazardBit(holder, name);
  return (word & bit) != 0;
}

std::vector<std::string> DrainSampledMethods() {
  std::vector<std::string> names;
  if (slots.get() == nullptr) return names;
  for (Slot& slot : *slots.get()) {
    if (slot.state != Slot::kFull) continue;
    names.emplace_back(slot.text.data(), slot.size);
    slot.state = Slot::kFree;
  }
  return names;
}

}  // namespace tailfin::jvm
