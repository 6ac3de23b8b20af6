#include "agent/native/features/heap/heap_hooks.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>

#include "agent/core/agent.hpp"
#include "agent/core/allocations.hpp"
#include "agent/core/stack.hpp"
#include "agent/native/features/heap/heap_functions.hpp"
#include "agent/native/features/heap/live_blocks.hpp"
#include "agent/platform/import_hooks.hpp"
#include "agent/platform/imports.hpp"
#include "agent/platform/loader_watch.hpp"
#include "agent/platform/own_work.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::agent {
namespace {

using heap::Action;
using heap::kFunctions;
using heap::kNoArgument;
using heap::Shape;

// Every argument and result is an integer or a pointer in a register, so one signature serves all.
using Word = uintptr_t;
using AnyFunction = Word(Word, Word, Word, Word, Word, Word);
using Arguments = std::array<Word, 6>;

constexpr size_t kCount = std::size(kFunctions);

// Each is stored before Import::Replace makes its hook reachable.
constinit std::array<std::atomic<AnyFunction*>, kCount> originals{};
// Configure stores it once the event type is there; CallAndSample acquires it.
constinit std::atomic<AllocationSettings> in_force{};
// It only keeps a notice from being repeated, and so has no partner.
constinit std::atomic<bool> has_missed_free{false};
constinit ImportHooks heap_imports;

struct Countdown {
  uint64_t bytes;
  int32_t interval;  // That `bytes` was drawn for.
};
[[gnu::tls_model("initial-exec")]] constinit thread_local Countdown countdown{};

// Counts the bytes down. This comes before the allocator is called, since that may throw.
bool IsSampled(Word size, int32_t interval) {
  const auto draw = [&] { return interval != 0 ? DrawBytesToNextSample(interval) : INT64_MAX; };
  if (std::exchange(countdown.interval, interval) != interval) countdown.bytes = draw();
  if (!__builtin_sub_overflow(countdown.bytes, size, &countdown.bytes)) return false;
  countdown.bytes = draw();
  return interval != 0;
}

// Gives false if an earlier block at this address was still being watched.
bool WriteSample(AllocationSettings settings, Word block, Word size) {
  Writer writer;
  if (!writer || !writer.IsThreadOn()) return true;
  wire::SampledObject object{writer.Now(), 0, TakeCallerStack(writer, __builtin_frame_address(0)),
                             UseNamedClass(writer, "malloc"), size};
  const uint64_t weight = WeightOfSample(size, settings.interval);
  return !RecordAllocation(writer, settings, object, weight) ||
         live_blocks::Add(block, object, weight);
}

[[gnu::noinline, gnu::cold]] void Sample(const heap::Function& function,
                                         AllocationSettings settings, Word block, Word size) {
  if (IsOwnWork()) return;
  const ErrnoKept errno_kept;
  // Destroying one of mimalloc's heaps frees its blocks without naming them.
  if (std::string_view(function.name).starts_with("mi_heap_")) settings.watches_leaks = false;
  if (!WriteSample(settings, block, size) && !has_missed_free.exchange(true)) {
    RecordNotice(
        "some blocks are freed in a way that --leaks cannot see, as through a pointer to free that "
        "was copied before it was turned on; they are listed until their address is sampled again");
  }
}

// It wraps around where the allocator would refuse.
constexpr Word SizeOf(Shape shape, const Arguments& arguments) {
  if (shape.size == kNoArgument) return 0;
  return arguments[shape.size] * (shape.count != kNoArgument ? arguments[shape.count] : 1);
}

bool AsksForNothing(Shape shape, const Arguments& arguments) {
  return arguments[shape.size] == 0 || (shape.count != kNoArgument && arguments[shape.count] == 0);
}

Word OldBlockOf(Shape shape, const Arguments& arguments) {
  const Word argument = shape.old_block != kNoArgument ? arguments[shape.old_block] : 0;
  const bool is_pointer = shape.action == Action::kResizesThroughPointer && argument != 0;
  return is_pointer ? *reinterpret_cast<const Word*>(argument) : argument;
}

// Gives 0 if the call has made no block.
Word NewBlockOf(Shape shape, const Arguments& arguments, Word result) {
  switch (shape.action) {
    case Action::kStoresBlock:
    case Action::kResizesThroughPointer:
      return static_cast<int>(result) == 0 ? *reinterpret_cast<const Word*>(arguments[0]) : 0;
    case Action::kResizesInPlace:
      return result >= arguments[shape.size] ? arguments[0] : 0;
    default:
      return result;
  }
}

// Every call that Hook cannot simply pass on.
[[gnu::noinline]] Word CallAndSample(size_t index, const Arguments& arguments) {
  const Shape shape = kFunctions[index].shape;
  const auto call = [&] { return std::apply(originals[index].load(), arguments); };
  if (shape.action == Action::kFrees) {
    live_blocks::Remove(arguments[0]);
    return call();
  }
  const AllocationSettings settings = in_force;
  Word size = SizeOf(shape, arguments);
  countdown.bytes += size;  // Hook has taken them off.
  bool is_sampled = IsSampled(size, settings.interval);

  const live_blocks::Resizing old_block(OldBlockOf(shape, arguments));
  const Word result = call();
  const Word block = NewBlockOf(shape, arguments, result);
  // realloc frees a block that is resized to nothing, and then gives null too.
  const bool has_failed =
      block == 0 && (shape.action != Action::kResizes || !AsksForNothing(shape, arguments));
  if (has_failed && shape.action != Action::kResizesOrFrees) {
    old_block.Keep();
  } else {
    old_block.Forget();
  }

  if (shape.action == Action::kCopiesText && block != 0) {
    size = strlen(reinterpret_cast<const char*>(block)) + 1;
    is_sampled = IsSampled(size, settings.interval);
  }
  if (is_sampled && block != 0) Sample(kFunctions[index], settings, block, size);
  return result;
}

// It is apart from Hook, so that the usual way there needs no frame.
template <size_t kIndex>
[[gnu::noinline, gnu::cold]] Word SlowHook(Word a, Word b, Word c, Word d, Word e, Word f) {
  return CallAndSample(kIndex, {a, b, c, d, e, f});
}

// Its usual way is a subtraction, two comparisons and a jump.
template <size_t kIndex>
Word Hook(Word a, Word b, Word c, Word d, Word e, Word f) {
  constexpr Shape kShape = kFunctions[kIndex].shape;
  const Arguments arguments{a, b, c, d, e, f};
  bool is_usual = true;
  if constexpr (kShape.action != Action::kFrees) {
    is_usual =
        !__builtin_sub_overflow(countdown.bytes, SizeOf(kShape, arguments), &countdown.bytes) &&
        countdown.interval == in_force.load(std::memory_order_relaxed).interval &&
        kShape.action != Action::kCopiesText && kShape.action != Action::kResizesThroughPointer;
  }
  if constexpr (kShape.old_block != kNoArgument) {
    is_usual = is_usual && !live_blocks::MayHold(arguments[kShape.old_block]);
  }
  if (!is_usual) [[unlikely]] {
    return SlowHook<kIndex>(a, b, c, d, e, f);
  }
  return originals[kIndex].load(std::memory_order_relaxed)(a, b, c, d, e, f);
}

template <size_t... kIndexes>
void* HookAt(size_t index, std::index_sequence<kIndexes...> /*unused*/) {
  AnyFunction* hook = nullptr;
  ((hook = index == kIndexes ? Hook<kIndexes> : hook), ...);
  return reinterpret_cast<void*>(hook);
}

// A table of these would cost every process a relocation for each.
[[gnu::cold]] void* HookAt(size_t index) {
  return HookAt(index, std::make_index_sequence<kCount>());
}

// A hook must not lead into an allocator that could be unloaded.
bool StaysLoaded(const LibraryFunction& function) {
  return function.is_permanent || function.module == FindLibraryFunction("malloc").module;
}

std::vector<ImportHook> ChooseHeapHooks(bool watches_leaks) {
  // An allocator's calls of these functions would count twice. The C library's are the program's.
  const void* const libc = FindLibraryFunction("gnu_get_libc_version").module;
  decltype(ImportHook::skipped_modules) allocators{};
  static_assert(std::size(heap::kAllocatorMarks) == allocators.size());
  for (size_t index = 0; index < allocators.size(); ++index) {
    const LibraryFunction mark = FindLibraryFunction(heap::kAllocatorMarks[index]);
    if (StaysLoaded(mark) && mark.module != libc) allocators[index] = mark.module;
  }

  std::vector<ImportHook> hooks;
  for (size_t index = 0; index < kCount; ++index) {
    const heap::Function& function = kFunctions[index];
    const bool frees = function.shape.action == Action::kFrees;
    if (frees && !watches_leaks) continue;
    const LibraryFunction found = FindLibraryFunction(function.name);
    const bool is_entry_point = found.module == libc
                                    ? !function.is_derived_in_libc
                                    : std::ranges::count(allocators, found.module) != 0;
    if (found.address == nullptr || !is_entry_point) continue;
    originals[index] = reinterpret_cast<AnyFunction*>(found.address);
    hooks.push_back({function.name, found.address, HookAt(index), frees, allocators});
  }
  return hooks;
}

void* FindHookForLookup(std::string_view name, void* found) {
  for (size_t index = 0; index < kCount; ++index) {
    if (reinterpret_cast<void*>(originals[index].load()) == found &&
        kFunctions[index].name == name) {
      return HookAt(index);
    }
  }
  return found;
}

// The loader raises the version as it makes a second namespace.
bool HasOtherNamespace() { return _r_debug.r_version > 1; }

// A process that is not being recorded may have entered a sandbox since the hooks were set.
void HookAllocatorIn(std::span<const dl_phdr_info> modules, size_t new_count) {
  if (Stream::Live() == nullptr) return;
  const auto is_allocator = [](const dl_phdr_info& module) {
    return std::ranges::any_of(heap::kAllocatorMarks, [&](const char* name) {
      return DynamicSection(module).FindFunction(name) != nullptr;
    });
  };
  // The link thread then says what the hooks do not reach.
  if (!heap_imports.HookNewModules(modules, new_count) || HasOtherNamespace() ||
      std::ranges::any_of(modules.last(new_count), is_allocator)) {
    WakeLink();
  }
}

void NotifyOfUnseenAllocators() {
  const std::string unseen = "; --alloc and --leaks do not see those blocks";
  if (const std::string path = heap_imports.bypassing_module(); !path.empty()) {
    Notify(path + " prefers its own libraries, and may use another allocator" + unseen);
  }
  for (const char* const name : heap::kAllocatorMarks) {
    const LibraryFunction mark = FindLibraryFunction(name);
    if (mark.address == nullptr || StaysLoaded(mark)) continue;
    Notify(std::string("a library has brought an allocator of its own, with ") + name + unseen);
  }
  if (HasOtherNamespace()) Notify("libraries from dlmopen have their own allocator" + unseen);
}

class HeapHooks final : public Component {
 public:
  void Configure(const settings::Settings& settings) override {
    AllocationSettings wanted = AllocationSettings::Of(settings, wire::Heap::kNative);
    if (wanted.interval == 0) return Stop();
    if (FindLibraryFunction("malloc").is_in_program) {
      wanted.watches_leaks = false;
      Notify(
          "the program has its own malloc, so --alloc sees only its libraries' calls and --leaks "
          "no native block; link the allocator as a shared library");
    }
    if (!AddLoadListener(HookAllocatorIn)) {
      Notify("this loader cannot be watched, so a new library's first allocations are not seen");
    }
    // Blocks are watched only while every free is seen.
    const bool watched = in_force.load().watches_leaks;
    if (watched && !wanted.watches_leaks) live_blocks::Stop();
    heap_imports.Set(ChooseHeapHooks(wanted.watches_leaks));
    heap_imports.Refresh();
    lookup_filter = FindHookForLookup;
    if (!watched && wanted.watches_leaks) {
      has_missed_free = false;
      live_blocks::Start();
    }
    in_force = wanted;
    NotifyOfUnseenAllocators();
  }

  void Stop() override {
    in_force = AllocationSettings();
    live_blocks::Stop();
    lookup_filter = nullptr;
    heap_imports.Set({});
    RemoveLoadListener(HookAllocatorIn);
  }

  void Tick() override {
    if (heap_imports.Refresh()) NotifyOfUnseenAllocators();
  }

  // The hooks stay. What the parent allocated is not the child's leak.
  void ForgetParent() override { in_force = AllocationSettings(); }
};

constinit HeapHooks heap_hooks;

}  // namespace

Component& NativeHeapSampler() { return heap_hooks; }

}  // namespace tailfin::agent
