// The chunk that a stream is writing: its constants, and the events that wait for the next block.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <tuple>
#include <unordered_map>

#include "common/process/symbols/source_frame.hpp"
#include "daemon/ingest/chunk_output.hpp"
#include "format/model/loss.hpp"

namespace tailfin::symbols {
class Module;
}

namespace tailfin::daemon {

// In the trace id of a thread that the daemon has seen from outside.
inline constexpr uint64_t kObservedThread = uint64_t{1} << 62;

model::FrameKind KindOf(symbols::Language language);

class OpenChunk {
 public:
  OpenChunk(ChunkOutput& output, const model::Process& process);

  // Add only what an event of this chunk uses.
  model::Constants& constants() { return constants_; }
  // These add a constant unless an equal one is there.
  const model::Process& process() const { return process_; }

  model::Id AddType(const model::EventType& type);
  model::Id AddThread(const model::Thread& thread);
  model::Id AddFrame(const model::Frame& frame);
  // A frame that is only a name, such as "[not sampled]" or a function of the kernel.
  model::Id AddStandInFrame(std::string_view name,
                            model::FrameKind kind = model::FrameKind::kNative);
  // For a method that no agent has introduced. Classes of one name count as one.
  model::Id AddJavaMethod(model::Class holder, model::Method method);
  // For a frame that an interpreter has named.
  model::Id AddSourceFrame(const symbols::SourceFrame& frame);
  model::Id AddStack(model::Stack stack);
  model::Id AddNativeModule(const model::NativeModule& module);
  // Files that a stack walk has opened, by module id, until the Namer takes them. A plug-in's path
  // may lead nowhere by then.
  std::map<model::Id, std::shared_ptr<const symbols::Module>>& opened_modules() {
    return opened_modules_;
  }
  // For the Namer too, by module id: a time at which the process had the module loaded.
  std::map<model::Id, model::Nanos>& module_times() { return module_times_; }
  // For constants that differ from event to event, which must not let a chunk grow for ever.
  void CountConstantText(size_t size) { constant_text_ += size + 256; }

  // The table's address lasts until the next call with a new type.
  model::EventTable& Table(model::Id type);
  // The cell for a string field, which lasts until Write.
  uint32_t AddString(std::string_view text);
  void AddLoss(const model::Loss& loss);
  void AddNotice(std::string_view message);
  // After an exception: removes any row that has cells in only some of its table's columns.
  void DropTornRows();

  // Appends a block, and gives false if there was nothing new. Once the disk has refused one block,
  // it gets no other. A block with a serial then throws DiskRefusal, since its events are still in
  // shared memory. The events of any other go to ChunkOutput::KeepRefused.
  bool Write(uint64_t serial = 0);
  void Seal();

  bool has_blocks() const { return encoder_.size() != 0; }
  const std::string& refusal() const { return refusal_; }
  size_t pending_text() const { return batch_.strings.bytes().size(); }
  bool IsFull(const Limits& limits) const;

 private:
  struct FrameHash {
    size_t operator()(const model::Frame& frame) const noexcept;
  };

  void Append(const std::string& records, bool seals);

  ChunkOutput& output_;
  std::string refusal_;
  model::Process process_;
  tfin::ChunkEncoder encoder_;
  model::Constants constants_;
  model::Batch batch_;  // The table of type id 1 comes first.
  size_t constant_text_ = 0;
  model::Id symbols_written_ = 0;
  std::unordered_map<model::Frame, model::Id, FrameHash> frames_;
  std::map<std::string, model::Id, std::less<>> stand_in_frames_;
  std::unordered_map<std::string, model::Id> java_classes_, java_methods_, script_methods_;
  std::unordered_map<uint64_t, model::Id> stacks_;
  // By trace id, Java id and name. Events may come under a thread's old and new names in any order.
  std::map<std::tuple<uint64_t, uint64_t, std::string>, model::Id> threads_;
  std::array<uint32_t, 1024> recent_strings_{};  // By hash. A collision only repeats a string.
  std::map<model::Id, std::shared_ptr<const symbols::Module>> opened_modules_;
  std::map<model::Id, model::Nanos> module_times_;
};

}  // namespace tailfin::daemon
