#include "daemon/ingest/open_chunk.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/base/error.hpp"

namespace tailfin::daemon {

OpenChunk::OpenChunk(Repository& repository, const model::Process& process, std::string* aside,
                     bool queues)
    : repository_(repository),
      aside_(aside),
      queues_(queues),
      process_(process),
      start_(repository.TakeChunkStart(process.stream)),
      encoder_(process, start_) {}

size_t OpenChunk::FrameHash::operator()(const model::Frame& frame) const noexcept {
  const uint64_t words[] = {uint64_t{frame.method} << 32 | static_cast<uint32_t>(frame.bci),
                            frame.address, frame.native_module, static_cast<uint64_t>(frame.line)};
  return XXH3_64bits(words, sizeof words);
}

model::Id OpenChunk::AddType(const model::EventType& type) {
  for (model::Id id = 1; id <= constants_.types.count(); ++id) {
    if (constants_.types[id] == type) return id;
  }
  const model::Id id = constants_.types.Add(type);
  batch_.tables.emplace_back(id, type.fields.size());
  return id;
}

// The agent takes over the entry of a thread that was first seen from outside, if it has nothing to
// add to it.
model::Id OpenChunk::AddThread(const model::Thread& thread) {
  for (const uint64_t key : {thread.trace_id, kObservedThread | thread.os_id}) {
    const auto found = threads_.find(key);
    if (found == threads_.end()) continue;
    const model::Thread& known = constants_.threads[found->second];
    if (known.java_id == thread.java_id && known.name() == thread.name()) return found->second;
  }
  return threads_[thread.trace_id] = constants_.threads.Add(thread);
}

model::Id OpenChunk::AddFrame(const model::Frame& frame) {
  model::Id& id = frames_[frame];
  if (id == model::kNone) id = constants_.frames.Add(frame);
  return id;
}

model::Id OpenChunk::AddStack(model::Stack stack) {
  if (stack.frames.empty()) return model::kNone;
  model::Id& id = stacks_[XXH3_64bits_withSeed(
      stack.frames.data(), stack.frames.size() * sizeof(model::Id), stack.truncated)];
  if (id == model::kNone) id = constants_.stacks.Add(std::move(stack));
  return id;
}

model::Id OpenChunk::AddNativeModule(const model::NativeModule& module) {
  model::Table<model::NativeModule>& modules = constants_.native_modules;
  for (model::Id id = 1; id <= modules.count(); ++id) {
    if (modules[id].path == module.path && modules[id].build_id == module.build_id) return id;
  }
  return modules.Add(module);
}

model::EventTable& OpenChunk::Table(model::Id type) { return batch_.tables[type - 1]; }

uint32_t OpenChunk::AddString(std::string_view text) {
  uint32_t& index = recent_strings_[XXH3_64bits(text.data(), text.size()) % recent_strings_.size()];
  if (index == 0 || index > batch_.strings.count() || batch_.strings[index] != text) {
    index = batch_.strings.Add(text);
  }
  return index;
}

void OpenChunk::AddLoss(const model::Loss& loss) {
  model::AddLoss(loss, Table(AddType(model::LossType())), batch_.strings);
}

void OpenChunk::Write(uint64_t serial) {
  if (batch_.rows() == 0 && constants_.symbols.count() == symbols_written_) return;
  const bool is_first = !is_on_disk();
  const std::string records = encoder_.Block(constants_, batch_, serial);
  Append(is_first, records, false);
  if (!refusal_.empty() && serial != 0) throw Error(refusal_);
  if (!refusal_.empty() && batch_.rows() != 0) {
    repository_.QueueBatch({process_, batch_.Range(), constants_}, batch_);
  }
  symbols_written_ = constants_.symbols.count();
  batch_.strings.Clear();
  for (model::EventTable& table : batch_.tables) {
    for (model::Column& column : table.columns) column.clear();
  }
}

void OpenChunk::Seal() {
  Write();
  if (!is_on_disk()) return;
  Append(false, encoder_.Index(constants_), true);
}

void OpenChunk::Append(bool is_first, const std::string& records, bool seals) {
  if (aside_ != nullptr) {
    *aside_ += records;
  } else if (queues_) {
    held_ += records;
    if (seals) repository_.Queue(process_.stream, std::exchange(held_, {}), encoder_.totals());
  } else if (refusal_.empty()) {
    try {
      repository_.Append(process_.stream, start_, is_first, records, encoder_.totals(), seals);
    } catch (const Error& error) {
      refusal_ = error.what();
    }
  }
}

// Eviction goes by whole chunks, so they stay small beside the budget.
bool OpenChunk::IsFull(const Limits& limits) const {
  constexpr size_t kMostHeld = 256 << 10;
  return encoder_.size() >= std::min(limits.chunk_size, limits.budget / 16) ||
         held_.size() >= kMostHeld || encoder_.IsCrowded(constants_) || constant_text_ > (16 << 20);
}

}  // namespace tailfin::daemon
