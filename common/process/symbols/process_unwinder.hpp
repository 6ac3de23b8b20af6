#pragma once

#include <sys/types.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "common/process/symbols/code_map.hpp"
#include "common/process/symbols/module_store.hpp"
#include "common/walk/native/unwind.hpp"

namespace tailfin::symbols {

struct NativeFrame {
  std::shared_ptr<const Module> module;  // Null for generated code.
  uint64_t address = 0;                  // In the module if there is one, else in the process.
  // In the place of both, for a frame that an interpreter has named.
  std::shared_ptr<const SourceFrame> source = {};
  bool operator==(const NativeFrame&) const = default;
};

struct NativeStack {
  std::vector<NativeFrame> frames;  // Leaf first.
  bool truncated = false;
  // Of the frames that were in a copy, after ProcessUnwinder::NoteStackPointers.
  std::vector<uint64_t> stack_pointers = {};

  // For a JVM, through whose frames the native walker only guesses its way.
  void CutAtGeneratedCode();
};

// Walks the stacks of another process, which needs no agent. For one thread at a time.
class ProcessUnwinder {
 public:
  ProcessUnwinder(ModuleStore& store, TargetFiles files);
  // Reads nothing until UseCode or a walk needs it.
  struct Lazily {};
  ProcessUnwinder(ModuleStore& store, TargetFiles files, Lazily);

  // Reads the process's mappings again. A walk does so by itself when they are a second old, and
  // sooner when it meets an unknown address. After the process ends, the last ones stay.
  void Refresh();
  // Walks go by these mappings from now on; with null, by those in /proc again.
  void UseCode(const std::shared_ptr<const CodeMap>& code);
  bool IsCode(uint64_t address) const;
  bool HasFile(std::string_view end_of_path) const;
  struct LoadedModule {
    std::shared_ptr<const Module> module;
    uint64_t bias;
  };
  std::vector<LoadedModule> FindModules(bool (*has_path)(std::string_view path)) const;
  // It changes whenever the process's code may have.
  uint64_t generation() const { return generation_; }
  void NoteStackPointers() { notes_stack_pointers_ = true; }
  // Frees what only makes walks faster. The modules stay open.
  void DropCaches();

  // `copy` is the stack from `registers.sp` up, as perf_event_open takes it.
  NativeStack UnwindCopy(const walk::Registers& registers, std::string_view copy);
  // Where the stack goes beyond the copy, this reads on from the thread's memory. Outer frames
  // seldom change, and they are used only if the two parts still meet.
  struct Origin {
    pid_t thread;
    int64_t time;   // Of the copy, on the steady clock.
    bool* is_deep;  // Set if the copy was not enough.
  };
  NativeStack UnwindCopy(const walk::Registers& registers, std::string_view copy,
                         const Origin& origin);
  // Moves the registers to the first frame that is in no module. False if there is none.
  bool SkipToGeneratedCode(walk::Registers& registers, std::string_view copy);
  // Reads the stack in place, so the thread should be stopped or blocked.
  NativeStack UnwindInPlace(const walk::Registers& registers);
  // Does not disturb the thread. Nothing if it is running or gone.
  std::optional<NativeStack> UnwindBlocked(pid_t tid);
  // The frames of a chain of addresses, leaf first, as far as they are in code.
  NativeStack Locate(const std::vector<uint64_t>& chain) const;
  // The frames of a walk that the agent has made.
  NativeStack Describe(const std::vector<uint64_t>& addresses) const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Code : walk::LoadedCode {
    Mapping mapping;
    std::shared_ptr<const Module> module;
    int64_t mapped_at = 0;
    bool has_table = false;
  };
  struct Finder;
  // The outer part of a deep stack, as it was when the thread's memory was read.
  struct OuterFrames {
    uint64_t joint = 0;  // A hash of what the copy has just inside it.
    int64_t read_at = 0;
    NativeStack stack;
  };

  template <class Memory>
  NativeStack Unwind(const walk::Registers& registers, Memory& memory);
  template <class Memory>
  walk::WalkEnd Walk(walk::Registers& registers, Memory& memory, NativeStack& stack);
  Code OpenCode(const CodeMap::Entry& entry, std::vector<Mapping>& all_mappings);
  void RecognizeMovedCode(Code& code, std::vector<Mapping>& all_mappings);
  bool InferFramePointer(walk::Registers& registers);
  bool IsFirstOfThread(const NativeFrame& frame);
  void RefreshIfStale(uint64_t pc);

  ModuleStore& store_;
  pid_t pid_;
  TargetFiles files_;
  std::vector<Code> code_;  // Every executable mapping, in order of address.
  std::shared_ptr<const CodeMap> given_code_;
  std::unordered_map<pid_t, OuterFrames> outer_frames_;
  Clock::time_point refreshed_;
  int64_t mapping_count_ = 0;
  uint64_t generation_ = 0;
  bool met_unknown_code_ = false;
  bool notes_stack_pointers_ = false;
};

}  // namespace tailfin::symbols
