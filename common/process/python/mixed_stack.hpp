// Puts a thread's Python frames among its native ones, in the place of the interpreter's own.
#pragma once

#include "common/process/python/frame_reader.hpp"
#include "common/process/symbols/process_unwinder.hpp"

namespace tailfin::python {

struct Interpreter {
  std::shared_ptr<const symbols::Module> module;
  uint64_t loop = 0, loop_size = 0;  // The function that runs bytecode, within that module.
};

// The copy from which the native frames of a running thread were unwound. Its Python frames are
// read a moment later, so a call into a library is kept only if the thread is still in it.
struct EarlierCopy {
  pid_t pid;
  uint64_t begin;
  std::string_view bytes;
};

bool RunsBytecode(const Interpreter& interpreter, const symbols::NativeStack& native);

// `earlier` is null for a thread that has not run meanwhile. Gives true if the result ends in a
// call into a library.
bool MixFrames(const Interpreter& interpreter, const Stack& python, const EarlierCopy* earlier,
               symbols::NativeStack& native);

// The same with one frame that stands for Python frames which could not be had.
enum class Gap : uint8_t {
  kTorn,    // The thread changed them during each reading.
  kMissed,  // It had blocked or ended before they were read.
};
void MarkGap(const Interpreter& interpreter, Gap gap, symbols::NativeStack& native);

}  // namespace tailfin::python
