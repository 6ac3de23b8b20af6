#pragma once

#include <sys/types.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "daemon/symbols/module_store.hpp"
#include "format/wire/unwind.hpp"

namespace tailfin::symbols {

struct NativeFrame {
  std::shared_ptr<const Module> module;  // Null for generated code.
  uint64_t address = 0;                  // In the module if there is one, else in the process.
};

struct NativeStack {
  std::vector<NativeFrame> frames;  // Leaf first.
  bool truncated = false;
};

// Walks the stacks of another process, which needs no agent. For one thread at a time.
class ProcessUnwinder {
 public:
  ProcessUnwinder(ModuleStore& store, TargetFiles files);

  // Reads the process's mappings again. A walk does so by itself when they are a second old, and
  // sooner when it meets an unknown address. After the process ends, the last ones stay.
  void Refresh();

  // `copy` is the stack from `registers.sp` up, as perf_event_open takes it.
  NativeStack UnwindCopy(const wire::Registers& registers, std::string_view copy);
  // Reads the stack in place, so the thread should be stopped or blocked.
  NativeStack UnwindInPlace(const wire::Registers& registers);
  // Does not disturb the thread. Nothing if it is running or gone.
  std::optional<NativeStack> UnwindBlocked(pid_t tid);
  // The frames of a chain of addresses, leaf first, as far as they are in code.
  NativeStack Locate(const std::vector<uint64_t>& chain) const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Code : wire::LoadedCode {
    Mapping mapping;
    std::shared_ptr<const Module> module;
    bool has_table = false;
  };
  struct Finder;

  template <class Memory>
  NativeStack Unwind(const wire::Registers& registers, Memory& memory);
  bool InferFramePointer(wire::Registers& registers);
  void RefreshIfStale(uint64_t pc);

  ModuleStore& store_;
  pid_t pid_;
  TargetFiles files_;
  std::vector<Code> code_;  // Every executable mapping, in order of address.
  Clock::time_point refreshed_;
  bool met_unknown_code_ = false;
  uint64_t last_cache_id_ = 0;
  std::unique_ptr<wire::RuleCache> rules_ = std::make_unique<wire::RuleCache>();
};

}  // namespace tailfin::symbols
