#include "common/process/python/mixed_stack.hpp"

#include <algorithm>

namespace tailfin::python {
namespace {

using symbols::NativeFrame;
using symbols::NativeStack;

enum class Role : uint8_t { kLibrary, kInterpreter, kLoop };

std::vector<Role> FindRoles(const Interpreter& interpreter, const std::vector<Address>& loops,
                            const NativeStack& native) {
  const std::vector<uint64_t>& tops = native.stack_pointers;
  std::vector<Role> roles;
  for (const NativeFrame& frame : native.frames) {
    const size_t at = roles.size();
    // The compiler moves the seldom used parts of the loop elsewhere, where no symbol tells of
    // them.
    const auto is_within = [&](Address place) {
      return at + 1 < tops.size() && place >= tops[at] && place < tops[at + 1];
    };
    if (frame.module != interpreter.module) {
      // Code that is in no module is the interpreter's, from its compiler or for `-X perf`.
      roles.push_back(frame.module ? Role::kLibrary : Role::kInterpreter);
    } else if (frame.address - interpreter.loop < interpreter.loop_size ||
               std::ranges::any_of(loops, is_within)) {
      roles.push_back(Role::kLoop);
    } else {
      roles.push_back(Role::kInterpreter);
    }
  }
  return roles;
}

// Whether the return addresses into the frames from `inner` to `outer` are where they were. The
// next call that the outer one makes overwrites them.
bool AreStillCalling(const EarlierCopy& copy, const NativeStack& native, size_t inner,
                     size_t outer) {
  const std::vector<uint64_t>& tops = native.stack_pointers;
  inner = std::max<size_t>(inner, 1);
  if (inner >= tops.size()) return true;  // They were not in the copy, and were read just now.
  outer = std::min(outer, tops.size() - 1);
  const uint64_t begin = tops[inner] - sizeof(Address);
  if (tops[outer] - begin > copy.bytes.size()) return false;
  const std::string now = symbols::ReadProcessMemory(copy.pid, begin, tops[outer] - begin);
  for (size_t at = inner; at <= outer; ++at) {
    const uint64_t slot = tops[at] - sizeof(Address);
    if (ValueAt(now, slot - begin) != ValueAt(copy.bytes, slot - copy.begin)) return false;
  }
  return true;
}

bool IsOfLibc(const NativeFrame& frame) {
  const std::string& path = frame.module->path();
  return path.find("/libc.so") != std::string::npos || path.find("/libc-") != std::string::npos ||
         path.find("/libpthread") != std::string::npos || path.find("/ld-") != std::string::npos;
}

}  // namespace

bool RunsBytecode(const Interpreter& interpreter, const NativeStack& native) {
  return std::ranges::count(FindRoles(interpreter, {}, native), Role::kLoop) != 0;
}

// It goes from the root, where the two stacks agree for longest. Each call of the loop stands for
// the Python frames up to the next one that native code has called.
bool MixFrames(const Interpreter& interpreter, const Stack& python, const EarlierCopy* earlier,
               NativeStack& native) {
  const std::vector<Role> roles = FindRoles(interpreter, python.loops, native);
  const size_t innermost_loop = std::ranges::find(roles, Role::kLoop) - roles.begin();
  std::vector<NativeFrame> mixed;  // Root first.
  size_t left = python.frames.size();
  const auto add_python = [&](bool all) {
    while (left != 0) {
      mixed.push_back({.module = nullptr, .source = python.frames[--left].source});
      if (!all && left != 0 && python.frames[left - 1].is_entry) return;
    }
  };

  // Without their roots, only the innermost calls of the two can be told to belong together.
  const bool have_roots = !native.truncated && !python.truncated;
  bool ends_in_library = false;
  std::optional<size_t> caller;  // The nearest call of the loop that lies outside.
  for (size_t at = have_roots ? roles.size() : std::min(innermost_loop + 1, roles.size());
       at-- > 0;) {
    if (roles[at] == Role::kLoop) {
      add_python(at == innermost_loop);
      caller = at;
      ends_in_library = false;
    }
    if (roles[at] != Role::kLibrary) continue;
    if (!caller) {
      // A program that embeds Python. The few frames with which every thread begins say nothing.
      if (have_roots && !IsOfLibc(native.frames[at])) mixed.push_back(native.frames[at]);
      continue;
    }
    const bool enters_library = roles[at + 1] != Role::kLibrary;
    if (enters_library && earlier != nullptr && !AreStillCalling(*earlier, native, at, *caller))
      break;
    mixed.push_back(native.frames[at]);
    ends_in_library = true;
  }
  ends_in_library = ends_in_library && left == 0;
  add_python(true);
  native = {{mixed.rbegin(), mixed.rend()}, python.truncated};
  return ends_in_library;
}

void MarkGap(const Interpreter& interpreter, Gap gap, NativeStack& native) {
  const auto marker = [](const char* name) {
    return std::make_shared<const symbols::SourceFrame>(symbols::SourceFrame{name});
  };
  static const auto& torn = *new Stack{{{marker("[torn Python stack]")}}};
  static const auto& missed = *new Stack{{{marker("[missed Python stack]")}}};
  MixFrames(interpreter, gap == Gap::kTorn ? torn : missed, nullptr, native);
}

}  // namespace tailfin::python
