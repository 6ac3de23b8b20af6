// A jump from a function to its stub, which can be put in and taken out while threads run.
//
//   function:  push %rbx           stub:  undo the first instructions
//              jmp landing ──► landing ──►  push %rbp; push context; jmp hook
//              ...  ◄───────────────────  resumption: push %rbx, and the replaced instruction
//
// One store changes bytes of one instruction, so a thread runs either all of the old one or all of
// the new. On x86-64, if the jump is the longer of the two, the high bytes of its distance are the
// following instructions as they are, and the landing is put wherever that leads.
#pragma once

#include <cstdint>
#include <optional>

#include "agent/patch/code_space.hpp"
#include "format/wire/patch_plan.hpp"

namespace tailfin::agent {

class Patch {
 public:
  // `address` is the function's, whose memory is not touched. Nothing if there is no room.
  static std::optional<Patch> Prepare(const wire::FunctionPlan& function, uint64_t address,
                                      void (*hook)(), const void* context, CodeSpace& space);

  // Where the hook jumps to run the function, with the stack as it was when the call began.
  uint64_t resumption() const { return resumption_; }

  // The rest need the function's module to stay loaded.
  enum class State { kOriginal, kApplied, kForeign };
  State Inspect() const;
  // False if the code cannot be made writable.
  bool Set(bool applied, int protection) const;

 private:
  uint64_t function_ = 0;
  uint64_t resumption_ = 0;
  uint32_t offset_ = 0;
  std::string head_;
  std::string jump_;  // The bytes that change, all in one aligned word.
};

}  // namespace tailfin::agent
