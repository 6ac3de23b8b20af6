#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/process/symbols/process_unwinder.hpp"
#include "tools/attach/native_call.hpp"

namespace tailfin::attach {

inline constexpr const char* kLeaveFunction = "tailfin_leave";

// What the modules of a native process say about loading a library into it. Nothing here stops it.
class NativeProcess {
 public:
  // Throws if the process is gone or may not be read.
  explicit NativeProcess(pid_t pid);

  std::optional<std::string> WhyNotLoadable(const std::string& library_path) const;

  // The same for one reason alone, which holds for a JVM too.
  std::optional<std::string> FindEarlierAgent() const;

  // Whether it has an agent with kLeaveFunction.
  bool CanLeave() const;
  bool HasSignalFrame(const symbols::NativeStack& stack) const;

  // These three are for a process that can load it.
  LoadRequest Plan(const std::string& library_path, const std::string& options) const;
  // Whether a thread stopped there is outside the allocator and the loader, and holds neither's
  // locks.
  bool IsSafePoint(const StopPoint& point, const symbols::NativeStack& stack) const;
  // False after exec, which puts everything at other addresses.
  bool IsStillMapped() const;

  symbols::ModuleStore& store() { return store_; }

 private:
  struct Loaded {
    std::shared_ptr<const symbols::Module> module;
    uint64_t bias = 0;
    symbols::SymbolTable exports;
    bool has_malloc = false;
    bool is_of_libc = false;
  };

  void ReadModules();
  const Loaded* Find(const symbols::NativeFrame& frame) const;
  std::optional<std::string> FindChecker() const;
  bool IsOfLibc(const symbols::NativeFrame& frame) const;
  bool IsUnsafeCaller(const symbols::NativeFrame& frame) const;
  bool IsAgentAtWork(const StopPoint& point, const symbols::NativeStack& stack) const;
  uint64_t FindRoomForStub() const;

  pid_t pid_;
  Descriptor memory_;
  symbols::ModuleStore store_;
  std::unique_ptr<symbols::ElfFile> program_;
  std::map<const symbols::Module*, Loaded> modules_;
  const Loaded* libc_ = nullptr;
  const Loaded* loader_ = nullptr;
  const Loaded* agent_ = nullptr;
};

}  // namespace tailfin::attach
