#include "daemon/features/calls/open_calls.hpp"

#include <unordered_set>

#include "daemon/features/calls/call_rows.hpp"
#include "daemon/ingest/thread_slots.hpp"

namespace tailfin::daemon {
namespace {

using wire::OpenCall;

struct StackCopy {
  std::vector<OpenCall> frames;
  std::string text;  // The end of the area.
  size_t bytes() const { return frames.size() * sizeof(OpenCall) + text.size(); }
};

bool AreSame(const OpenCall& one, const OpenCall& other) {
  return one.start == other.start && one.method == other.method && one.text_end == other.text_end &&
         one.stack == other.stack;
}

// A thread changes only the top of its stack, so the frames that are the same before and after the
// copy are whole: the fence before a push keeps a frame's new words behind the pop of the old.
// A move to another area means trying again.
StackCopy CopyStack(const SharedMemory& memory, const wire::ThreadSlot& slot) {
  for (int tries = 0; tries < 4; ++tries) {
    const uint32_t depth = slot.depth;
    const wire::CallArea place(slot.area);
    const std::span<char> area = FindCallArea(memory, place);
    const std::span<OpenCall> frames = FramesIn(area, depth);
    StackCopy copy{{frames.begin(), frames.end()}, {}};
    size_t text_size = 0;
    for (const OpenCall& call : copy.frames) text_size = std::max<size_t>(text_size, call.text_end);
    const std::span<char> text = area.last(std::min(text_size, area.size()));
    copy.text.assign(text.begin(), text.end());
    std::atomic_thread_fence(std::memory_order_acquire);
    const size_t still_open = std::min<size_t>(slot.depth, frames.size());
    size_t whole = 0;
    while (whole < still_open && copy.frames[whole].start != 0 &&
           AreSame(copy.frames[whole], frames[whole])) {
      ++whole;
    }
    copy.frames.resize(whole);
    if (slot.area == place.word) return copy;
  }
  return {};
}

// The stacks of all threads fit in one arena. Slots that add up to more overlap, which only a
// broken or hostile producer can cause, so a reading stops there.
constexpr size_t kMostBytes = 2 * wire::kCallArenaSize;

}  // namespace

void AddArtifactsOfOpenCalls(const SharedMemory& memory, std::vector<ArtifactKey>& all) {
  std::unordered_set<ArtifactKey, ArtifactKey::Hash> named;
  size_t bytes = 0;
  memory.layout().ForEachSlot([&](const wire::ThreadSlot& slot) {
    if (slot.depth == 0 || bytes > kMostBytes) return;
    const StackCopy copy = CopyStack(memory, slot);
    bytes += copy.bytes();
    for (const OpenCall& call : copy.frames) {
      named.insert({wire::Artifact::kMethod, wire::TracedId(call.method)});
      named.insert({wire::Artifact::kStack, call.stack});
    }
  });
  all.insert(all.end(), named.begin(), named.end());
}

OpenCalls::OpenCalls(const SharedMemory& memory) {
  size_t bytes_left = kMostBytes;
  memory.layout().ForEachSlot([&](const wire::ThreadSlot& slot) {
    if (slot.depth != 0 && bytes_left != 0) Read(memory, slot, bytes_left);
  });
}

void OpenCalls::Read(const SharedMemory& memory, const wire::ThreadSlot& slot, size_t& bytes_left) {
  const wire::TraceId thread = slot.thread;
  const uint32_t state = slot.state;
  const StackCopy copy = CopyStack(memory, slot);
  bytes_left -= std::min(bytes_left, copy.bytes());
  if ((state & wire::ThreadSlot::kOff) != 0 || slot.thread != thread) return;
  const bool has_context = (state & wire::ThreadSlot::kHasContext) != 0;
  const wire::RequestContext context = has_context ? slot.context : wire::RequestContext{};
  size_t text_below = 0;
  for (const OpenCall& call : copy.frames) {
    const size_t text_end = std::clamp<size_t>(call.text_end, text_below, copy.text.size());
    const size_t text_size = text_end - std::exchange(text_below, text_end);
    if (call.method == 0 || (call.roles & OpenCall::kRecorded) == 0) continue;
    // Nothing has been thrown or returned.
    std::string values(2 * sizeof wire::kNullValue, '\xFF');
    values.append(copy.text, copy.text.size() - text_end, text_size);
    calls_.emplace(std::pair(call.start, call.method),
                   Entry{{call.stack, thread, context}, std::move(values)});
    newest_start_ = std::max(newest_start_, call.start);
  }
}

void OpenCalls::MoveTo(CallRows& rows, const TickConverter& clock, model::Nanos now, size_t most) {
  for (size_t text = 0; most-- != 0 && !calls_.empty() && text < model::kMaxBatchText / 4;) {
    const auto& [key, entry] = *calls_.begin();
    const auto& [start, method] = key;
    rows.Add({clock.ToTime(start), now, method, true, entry.details, entry.values});
    text += entry.values.size();
    calls_.erase(calls_.begin());
  }
}

}  // namespace tailfin::daemon
