#include "agent/jvm_profile/sampled_methods.hpp"

#include <array>
#include <atomic>

#include "agent/core/growing.hpp"

namespace tailfin::jvm {
namespace {

struct Slot {
  enum State : uint16_t { kFree, kClaimed, kFull };

  // A handler claims it, and its store of kFull releases the text to the reader's load.
  std::atomic<State> state;
  uint16_t size;
  std::array<char, 252> text;
};

// The first two guard no data.
constinit std::atomic<bool> is_watching{false};
constinit std::atomic<uint32_t> next_slot{0};
// They are mapped before samples are watched.
constinit agent::Lazy<std::array<Slot, 256>> slots;

}  // namespace

void WatchSamples(bool is_wanted) { is_watching = is_wanted && slots.Ensure() != nullptr; }

bool AreSamplesWatched() { return is_watching.load(std::memory_order_relaxed); }

bool TakeSampledMethod(VmMethod method) {
  const std::string_view holder = method.holder().name();
  if (holder.starts_with("java/") || holder.starts_with("jdk/") || holder.starts_with("sun/") ||
      method.holder().is_hidden() || method.is_native()) {
    return false;
  }
  const std::string_view name = method.name();
  Slot& slot = (*slots.get())[next_slot++ % slots.get()->size()];
  Slot::State free = Slot::kFree;
  if (holder.size() + name.size() >= slot.text.size() ||
      !slot.state.compare_exchange_strong(free, Slot::kClaimed)) {
    return true;
  }
  slot.size = holder.copy(slot.text.data(), holder.size());
  slot.text[slot.size++] = '.';
  slot.size += name.copy(&slot.text[slot.size], name.size());
  slot.state = Slot::kFull;
  return true;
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
