#include "daemon/ingest/open_chunk.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "format/model/notice.hpp"
#include "format/wire/records.hpp"

namespace tailfin::daemon {

model::FrameKind KindOf(symbols::Language language) {
  using enum model::FrameKind;
  return std::array{kNative, kPython, kGo, kJavaScript}.at(static_cast<size_t>(language));
}

OpenChunk::OpenChunk(ChunkOutput& output, const model::Process& process)
    : output_(output), process_(process), encoder_(process, output.BeginChunk()) {}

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
    const auto found = threads_.find({key, thread.java_id, std::string(thread.name())});
    if (found != threads_.end()) return found->second;
  }
  return threads_[{thread.trace_id, thread.java_id, std::string(thread.name())}] =
             constants_.threads.Add(thread);
}

model::Id OpenChunk::AddFrame(const model::Frame& frame) {
  if (frame.address == wire::kFramesLeftOut) return AddStandInFrame("[frames left out]");
  model::Id& id = frames_[frame];
  if (id == model::kNone) id = constants_.frames.Add(frame);
  return id;
}

model::Id OpenChunk::AddStandInFrame(std::string_view name, model::FrameKind kind) {
  if (const auto known = stand_in_frames_.find(name); known != stand_in_frames_.end())
    return known->second;
  const model::Id method = constants_.methods.Add({.name = std::string(name)});
  return stand_in_frames_[std::string(name)] = AddFrame({.method = method, .kind = kind});
}

model::Id OpenChunk::AddJavaMethod(model::Class holder, model::Method method) {
  model::Id& id = java_methods_[holder.name + '.' + method.name + method.descriptor];
  if (id != model::kNone) return id;
  CountConstantText(holder.name.size() + method.name.size() + method.descriptor.size());
  model::Id& holder_id = java_classes_[holder.name];
  if (holder_id == model::kNone) holder_id = constants_.classes.Add(std::move(holder));
  method.holder = holder_id;
  return id = constants_.methods.Add(std::move(method));
}

model::Id OpenChunk::AddSourceFrame(const symbols::SourceFrame& frame) {
  model::Id& method = script_methods_[frame.function + '\0' + frame.file];
  if (method == model::kNone) {
    CountConstantText(frame.function.size() + frame.file.size());
    method = constants_.methods.Add({.name = frame.function, .source_file = frame.file});
  }
  return AddFrame({.method = method, .line = frame.line, .kind = KindOf(frame.language)});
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
    // Two files without a build id may have had one path.
    if (modules[id].path == module.path && modules[id].build_id == module.build_id &&
        (!module.build_id.empty() || modules[id].trace_id == module.trace_id)) {
      return id;
    }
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

void OpenChunk::AddNotice(std::string_view message) {
  Table(AddType(model::NoticeType()))
      .AddRow(
          {static_cast<uint64_t>(model::Now()), 0, model::kNone, model::kNone, AddString(message)});
}

void OpenChunk::DropTornRows() {
  for (model::EventTable& table : batch_.tables) {
    const size_t rows = std::ranges::min_element(table.columns, {}, &model::Column::size)->size();
    for (model::Column& column : table.columns) column.resize(rows);
  }
}

bool OpenChunk::Write(uint64_t serial) {
  if (batch_.rows() == 0 && constants_.symbols.count() == symbols_written_) return false;
  Append(encoder_.Block(constants_, batch_, serial), false);
  if (!refusal_.empty() && serial != 0) throw DiskRefusal(refusal_);
  if (!refusal_.empty() && batch_.rows() != 0) {
    output_.KeepRefused({process_, batch_.Range(), constants_}, batch_);
  }
  symbols_written_ = constants_.symbols.count();
  batch_.strings.Clear();
  for (model::EventTable& table : batch_.tables) {
    for (model::Column& column : table.columns) column.clear();
  }
  return true;
}

void OpenChunk::Seal() {
  Write();
  if (has_blocks()) Append(encoder_.Index(constants_), true);
}

void OpenChunk::Append(const std::string& records, bool seals) {
  try {
    if (refusal_.empty()) output_.Append(records, encoder_.totals(), seals);
  } catch (const DiskRefusal& refusal) {
    refusal_ = refusal.what();
  }
}

// Eviction goes by whole chunks, so they stay small beside the budget.
bool OpenChunk::IsFull(const Limits& limits) const {
  return encoder_.size() >= std::min(limits.chunk_size, limits.budget / 16) || output_.IsFull() ||
         encoder_.IsCrowded(constants_) || constant_text_ > (16 << 20);
}

}  // namespace tailfin::daemon
