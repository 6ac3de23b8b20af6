// Where each version of CPython keeps what a reader of its stacks needs, as offsets in bytes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tailfin::python {

using Address = uint64_t;

inline constexpr int kOldestMinor = 9, kNewestMinor = 15;
// ReadLayout needs this much of the start of the variable `_PyRuntime`.
inline constexpr size_t kDebugOffsetsSize = 1024;

struct Layout {
  int minor = 0;
  bool is_free_threaded = false;

  // The runtime has one GIL up to 3.11. Later, each interpreter points to its own.
  struct {
    uint64_t first_interpreter, gil;
  } runtime = {};
  struct {
    uint64_t next, first_thread, gil;
  } interpreter = {};
  // In 3.11 and 3.12, `frame` leads to a record on the C stack, which has it at `frame_in_record`.
  // Up to 3.10, `id` is a pthread_t and not the kernel's id.
  struct {
    uint64_t next, frame, id;
    std::optional<uint64_t> frame_in_record = {};
  } thread = {};
  // Up to 3.10, `state` says whether the frame is being executed. Later it says who owns it.
  struct {
    uint64_t caller, code, instruction, state, locals, bytecode_copy = 0;
  } frame = {};
  // Up to 3.10, `bytecode` is not used. A free-threaded build has a copy of it for each thread.
  struct {
    uint64_t file, name, first_line, lines, bytecode = 0, bytecode_copies = 0;
  } code = {};
  uint64_t shared_keys = 0;  // In a class: the names of its instances' attributes.
  // A frame that has stopped at one of these opcodes has returned.
  std::array<uint8_t, 2> return_opcodes = {};
  // So has one at this opcode or just behind it, which moves a generator's frame to the heap.
  uint8_t generator_opcode = 0;

  // Every object begins with a header of this size, whose last word is its type.
  uint64_t header() const { return is_free_threaded ? 32 : 16; }
};

// Nothing for a version that is not known. From 3.13 on, the runtime describes itself.
std::optional<Layout> ReadLayout(int minor, std::string_view runtime);

}  // namespace tailfin::python
