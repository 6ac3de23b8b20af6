#include "common/process/python/layout.hpp"

#include <cstring>

namespace tailfin::python {
namespace {

// A row for each minor version. Those from 3.13 on do not hold offsets, but the places at which the
// runtime's own table has them; only `shared_keys` and the opcodes stand for themselves.
constexpr std::array<Layout, kNewestMinor - kOldestMinor + 1> kLayouts{{
    {9, false, {32, 352}, {0, 8, 0}, {8, 24, 176}, {24, 32, 104, 116, 360}, {104, 112, 40, 120}},
    {10, false, {32, 352}, {0, 8, 0}, {8, 24, 176}, {24, 32, 96, 108, 352}, {104, 112, 40, 120}},
    {11,
     false,
     {40, 360},
     {0, 16, 0},
     {8, 56, 160, 8},
     {48, 32, 56, 69, 72},
     {112, 128, 72, 136, 184},
     872,
     {83, 83},
     75},
    {12,
     false,
     {40, 0},
     {0, 72, 384},
     {8, 56, 144, 0},
     {8, 0, 56, 70, 72},
     {112, 128, 68, 136, 192},
     880,
     {83, 121},
     75},
    {13,
     false,
     {40, 0},
     {64, 72, 112},
     {168, 184, 200},
     {232, 240, 248, 264, 256},
     {280, 296, 312, 304, 344},
     880,
     {36, 103},
     35},
    {14,
     false,
     {40, 0},
     {64, 72, 120},
     {192, 208, 224},
     {256, 264, 272, 288, 280, 304},
     {320, 336, 352, 344, 384, 392},
     880,
     {35, 35},
     34},
    {15,
     false,
     {40, 0},
     {64, 72, 120},
     {192, 208, 248},
     {320, 328, 336, 352, 344, 368},
     {384, 400, 416, 408, 448, 456},
     888,
     {33, 33},
     32},
}};

}  // namespace

std::optional<Layout> ReadLayout(int minor, std::string_view runtime) {
  if (minor < kOldestMinor || minor > kNewestMinor) return std::nullopt;
  Layout layout = kLayouts.at(minor - kOldestMinor);
  if (minor < 13) return layout;
  if (runtime.size() < kDebugOffsetsSize || !runtime.starts_with("xdebugpy")) return std::nullopt;

  const auto word_at = [&](uint64_t place) {
    uint64_t word = 0;
    std::memcpy(&word, &runtime[place], sizeof word);
    return word;
  };
  constexpr uint64_t kFreeThreadedFlag = 16, kLargestFrameOrCode = 512;
  layout.is_free_threaded = word_at(kFreeThreadedFlag) != 0;
  layout.shared_keys += layout.header() - 16;
  auto& [caller, code, instruction, state, locals, copy] = layout.frame;
  auto& [file, name, first_line, lines, bytecode, copies] = layout.code;
  for (uint64_t* offset : {&layout.runtime.first_interpreter, &layout.interpreter.next,
                           &layout.interpreter.first_thread, &layout.interpreter.gil}) {
    *offset = word_at(*offset);
  }
  for (uint64_t* offset :
       {&layout.thread.next, &layout.thread.frame, &layout.thread.id, &caller, &code, &instruction,
        &state, &locals, &copy, &file, &name, &first_line, &lines, &bytecode, &copies}) {
    if (*offset != 0) *offset = word_at(*offset);
    if (*offset > kLargestFrameOrCode) return std::nullopt;
  }
  return layout;
}

}  // namespace tailfin::python
