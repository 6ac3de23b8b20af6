#include "agent/native/features/heap/heap_hooks.hpp"

#include <utility>

#include "agent/core/agent.hpp"
#include "agent/core/allocations.hpp"
#include "agent/core/stack.hpp"
#include "agent/native/features/heap/live_blocks.hpp"
#include "agent/platform/import_hooks.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::agent {
namespace {

// Every argument and result is an integer or a pointer, so one signature serves them all.
using Word = uintptr_t;
using AnyFunction = Word(Word, Word, Word);

enum class Shape {
  kSize,           // block = f(size, ...)
  kCountAndSize,   // block = f(count, size)
  kAlignedSize,    // block = f(alignment, size)
  kResultAndSize,  // error = f(&block, alignment, size)
  kResize,         // block = f(old block, size, ...)
  kFree,           // f(block, ...)
};

struct HeapFunction {
  std::string_view name;
  Shape shape;
};

// Only those that malloc's own library defines are hooked. So the operators are for jemalloc and
// its kind; those of libstdc++ call malloc.
constexpr HeapFunction kFunctions[] = {
    {"malloc", Shape::kSize},
    {"calloc", Shape::kCountAndSize},
    {"realloc", Shape::kResize},
    {"posix_memalign", Shape::kResultAndSize},
    {"aligned_alloc", Shape::kAlignedSize},
    {"memalign", Shape::kAlignedSize},
    {"valloc", Shape::kSize},
    {"mallocx", Shape::kSize},
    {"rallocx", Shape::kResize},
    {"_Znwm", Shape::kSize},
    {"_Znam", Shape::kSize},
    {"_ZnwmRKSt9nothrow_t", Shape::kSize},
    {"_ZnamRKSt9nothrow_t", Shape::kSize},
    {"_ZnwmSt11align_val_t", Shape::kSize},
    {"_ZnamSt11align_val_t", Shape::kSize},
    {"_ZnwmSt11align_val_tRKSt9nothrow_t", Shape::kSize},
    {"_ZnamSt11align_val_tRKSt9nothrow_t", Shape::kSize},
    {"free", Shape::kFree},
    {"free_sized", Shape::kFree},
    {"free_aligned_sized", Shape::kFree},
    {"dallocx", Shape::kFree},
    {"sdallocx", Shape::kFree},
    {"_ZdlPv", Shape::kFree},
    {"_ZdaPv", Shape::kFree},
    {"_ZdlPvm", Shape::kFree},
    {"_ZdaPvm", Shape::kFree},
    {"_ZdlPvRKSt9nothrow_t", Shape::kFree},
    {"_ZdaPvRKSt9nothrow_t", Shape::kFree},
    {"_ZdlPvSt11align_val_t", Shape::kFree},
    {"_ZdaPvSt11align_val_t", Shape::kFree},
    {"_ZdlPvmSt11align_val_t", Shape::kFree},
    {"_ZdaPvmSt11align_val_t", Shape::kFree},
    {"_ZdlPvSt11align_val_tRKSt9nothrow_t", Shape::kFree},
    {"_ZdaPvSt11align_val_tRKSt9nothrow_t", Shape::kFree},
};
constexpr size_t kCount = std::size(kFunctions);

// Each is stored before Import::Replace makes its hook reachable.
constinit std::array<std::atomic<AnyFunction*>, kCount> originals{};
// Configure stores it once the event type is there; Sample acquires it.
constinit std::atomic<AllocationSettings> in_force{};

struct Countdown {
  uint64_t bytes;
  int32_t interval;  // That `bytes` was drawn for.
  bool is_agents;    // What libc allocates for the agent's own thread is not the program's.
};
[[gnu::tls_model("initial-exec")]] constinit thread_local Countdown countdown{};

// `block` is 0 if the allocation has failed.
[[gnu::noinline, gnu::cold]] void Sample(Word block, Word size, const void* hook_frame) {
  const AllocationSettings settings = in_force;
  const auto draw = [&] {
    return settings.interval != 0 ? DrawBytesToNextSample(settings.interval) : INT64_MAX;
  };
  if (std::exchange(countdown.interval, settings.interval) != settings.interval &&
      !__builtin_sub_overflow(draw(), size, &countdown.bytes)) {
    return;
  }
  countdown.bytes = draw();
  if (settings.interval == 0 || block == 0 || countdown.is_agents) return;

  const ErrnoKept errno_kept;
  Writer writer;
  if (!writer || !writer.IsThreadOn()) return;
  wire::SampledObject object{writer.Now(), 0, TakeCallerStack(writer, hook_frame),
                             UseNamedClass(writer, "malloc"), size};
  const uint64_t weight = WeightOfSample(size, settings.interval);
  if (RecordAllocation(writer, settings, object, weight)) live_blocks::Add(block, object, weight);
}

// Its usual way ends in a jump, and so leaves no frame on the stack.
template <size_t kIndex>
Word Hook(Word first, Word second, Word third) {
  constexpr Shape kShape = kFunctions[kIndex].shape;
  if constexpr (kShape == Shape::kFree || kShape == Shape::kResize) {
    if (live_blocks::MayHold(first)) [[unlikely]] {
      live_blocks::Remove(first);
    }
  }
  AnyFunction* const original = originals[kIndex].load(std::memory_order_relaxed);
  const Word size = kShape == Shape::kSize            ? first
                    : kShape == Shape::kCountAndSize  ? first * second
                    : kShape == Shape::kResultAndSize ? third
                                                      : second;
  if (kShape == Shape::kFree ||
      (!__builtin_sub_overflow(countdown.bytes, size, &countdown.bytes) &&
       countdown.interval == in_force.load(std::memory_order_relaxed).interval)) [[likely]] {
    return original(first, second, third);
  }
  const Word result = original(first, second, third);
  Word block = result;
  if constexpr (kShape == Shape::kResultAndSize) {
    block = static_cast<int>(result) == 0 ? *reinterpret_cast<Word*>(first) : 0;
  }
  Sample(block, size, __builtin_frame_address(0));
  return result;
}

template <size_t... kIndexes>
constexpr std::array<AnyFunction*, kCount> MakeHooks(std::index_sequence<kIndexes...> /*unused*/) {
  return {Hook<kIndexes>...};
}

std::vector<ImportHook> ChooseHooks(const LibraryFunction& allocator, bool watches_leaks) {
  static constexpr auto kHooks = MakeHooks(std::make_index_sequence<kCount>());
  // An allocator's calls of its own functions would count twice. The C library's are the program's.
  const bool is_libc = FindLibraryFunction("gnu_get_libc_version").module == allocator.module;
  std::vector<ImportHook> hooks;
  for (size_t index = 0; index < kCount; ++index) {
    const auto [name, shape] = kFunctions[index];
    const LibraryFunction function = FindLibraryFunction(name);
    if (function.module != allocator.module || (shape == Shape::kFree && !watches_leaks)) continue;
    originals[index] = reinterpret_cast<AnyFunction*>(function.address);
    hooks.push_back({name, function.address, reinterpret_cast<void*>(kHooks[index]),
                     shape == Shape::kFree, is_libc ? nullptr : allocator.module});
  }
  return hooks;
}

class HeapHooks final : public Component {
 public:
  void Configure(const settings::Settings& settings) override {
    countdown.is_agents = true;
    AllocationSettings wanted = AllocationSettings::Of(settings, wire::Heap::kNative);
    if (wanted.interval == 0) return Stop();
    const LibraryFunction allocator = FindLibraryFunction("malloc");
    if (allocator.address == nullptr) return;
    if (allocator.is_in_program) {
      wanted.watches_leaks = false;
      Notify(
          "the program has its own malloc, so --alloc sees only its libraries' calls and --leaks "
          "no native block; link the allocator as a shared library");
    }
    // Blocks are watched only while every free is seen.
    const bool watched = in_force.load().watches_leaks;
    if (watched && !wanted.watches_leaks) live_blocks::Stop();
    hooks_.Set(ChooseHooks(allocator, wanted.watches_leaks));
    if (!watched && wanted.watches_leaks) live_blocks::Start();
    in_force = wanted;
  }

  void Stop() override {
    in_force = AllocationSettings();
    live_blocks::Stop();
    hooks_.Set({});
  }

  void Tick() override { hooks_.Refresh(); }
  // The hooks stay. What the parent allocated is not the child's leak.
  void ForgetParent() override { in_force = AllocationSettings(); }

 private:
  ImportHooks hooks_;
};

constinit HeapHooks heap_hooks;

}  // namespace

Component& NativeHeapSampler() { return heap_hooks; }

}  // namespace tailfin::agent
