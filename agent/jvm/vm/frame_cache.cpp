#include "agent/jvm/vm/frame_cache.hpp"

#include <array>
#include <bit>

#include "agent/platform/growing.hpp"

namespace tailfin::jvm {
namespace {

constexpr size_t kMostFrames = 14;
constexpr int kIndexBits = 11;
constexpr auto kRelaxed = std::memory_order_relaxed;

using FrameWords = std::array<uint64_t, sizeof(wire::Frame) / sizeof(uint64_t)>;

struct alignas(64) Entry {
  // Odd while the rest is being written. Remember's acquiring exchange and releasing stores pair
  // with Recall's acquiring loads: a reader that sees any new word then sees a new version.
  std::atomic<uint64_t> version;
  std::atomic<uint64_t> site, epoch, count;
  std::atomic<uint64_t> words[kMostFrames][2];
};
static_assert(sizeof(Entry) == 256);

constinit agent::Lazy<std::array<Entry, 1 << kIndexBits>> entries;

Entry& EntryOf(uint64_t site) {
  return (*entries.get())[site * 0x9e3779b97f4a7c15 >> (64 - kIndexBits)];
}

uint64_t Read(const std::atomic<uint64_t>& word) { return word.load(std::memory_order_acquire); }
void Write(std::atomic<uint64_t>& word, uint64_t value) {
  word.store(value, std::memory_order_release);
}

}  // namespace

bool RecallCallSite(uint64_t site, wire::Epoch epoch, agent::StackBuffer& stack) {
  if (entries.get() == nullptr) return false;
  const Entry& entry = EntryOf(site);
  const uint64_t version = Read(entry.version);
  const size_t count = Read(entry.count);
  const size_t size = stack.frames().size();
  if (version % 2 != 0 || Read(entry.site) != site || Read(entry.epoch) != epoch ||
      size + count > wire::kMaxFrames) {
    return false;
  }
  for (const auto& words : std::span(entry.words).first(count)) {
    stack.Push(std::bit_cast<wire::Frame>(FrameWords{Read(words[0]), Read(words[1])}));
  }
  if (entry.version.load(kRelaxed) == version) return true;
  stack.Shorten(size);
  return false;
}

void RememberCallSite(uint64_t site, wire::Epoch epoch, std::span<const wire::Frame> frames) {
  if (entries.Ensure() == nullptr) return;
  Entry& entry = EntryOf(site);
  uint64_t version = entry.version.load(kRelaxed);
  if (frames.size() > kMostFrames || version % 2 != 0 ||
      !entry.version.compare_exchange_strong(version, version + 1, std::memory_order_acquire)) {
    return;
  }
  Write(entry.site, site);
  Write(entry.epoch, epoch);
  Write(entry.count, frames.size());
  for (size_t index = 0; index < frames.size(); ++index) {
    const auto words = std::bit_cast<FrameWords>(frames[index]);
    Write(entry.words[index][0], words[0]);
    Write(entry.words[index][1], words[1]);
  }
  Write(entry.version, version + 2);
}

}  // namespace tailfin::jvm
