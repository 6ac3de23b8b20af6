// The few aarch64 instructions that the walkers and the tracer must know. Each is one 32-bit word.
#pragma once

#include <cstdint>
#include <optional>

namespace tailfin::aarch64_code {

inline constexpr uint32_t kReturn = 0xd65f03c0;
inline constexpr uint32_t kSystemCall = 0xd4000001;

// The `count` bits from bit `first` up, as a number with a sign.
constexpr int64_t SignedField(uint32_t instruction, int first, int count) {
  return static_cast<int32_t>(instruction << (32 - first - count)) >> (32 - count);
}

constexpr bool IsDirectJump(uint32_t instruction) { return instruction >> 26 == 0b000101; }  // b
constexpr bool IsDirectCall(uint32_t instruction) { return instruction >> 26 == 0b100101; }  // bl
constexpr bool IsRegisterCall(uint32_t instruction) {                                        // blr
  return (instruction & 0xfefff000) == 0xd63f0000;
}
constexpr bool IsCall(uint32_t instruction) {
  return IsDirectCall(instruction) || IsRegisterCall(instruction);
}

constexpr bool IsRegisterJump(uint32_t instruction) {
  return (instruction & 0xfefff000) == 0xd61f0000;
}  // br
constexpr bool IsLandingPad(uint32_t instruction) {
  return (instruction & 0xffffff3f) == 0xd503241f;
}  // bti
// paciasp or pacibsp. Each is a landing pad too.
constexpr bool SignsReturn(uint32_t instruction) {
  return (instruction & 0xffffffbf) == 0xd503233f;
}

// The width of a conditional branch's distance, which begins at bit 5; 0 for anything else.
constexpr int DistanceBits(uint32_t instruction) {
  const uint32_t kind = instruction >> 25 & 0x3f;
  if (instruction >> 24 == 0x54 || kind == 0b011010) return 19;  // b.cond, cbz, cbnz
  return kind == 0b011011 ? 14 : 0;                              // tbz, tbnz
}

// For a jump or a conditional branch at `address`.
constexpr std::optional<uint64_t> TargetOfBranch(uint32_t instruction, uint64_t address) {
  if (IsDirectJump(instruction)) return address + 4 * SignedField(instruction, 0, 26);
  if (DistanceBits(instruction) == 0) return std::nullopt;
  return address + 4 * SignedField(instruction, 5, DistanceBits(instruction));
}

// What an adr or an adrp at `address` gives.
constexpr std::optional<uint64_t> FormedAddress(uint32_t instruction, uint64_t address) {
  if ((instruction & 0x1f000000) != 0x10000000) return std::nullopt;
  const int64_t distance = 4 * SignedField(instruction, 5, 19) + (instruction >> 29 & 3);
  return instruction >> 31 != 0 ? (address & ~uint64_t{0xfff}) + distance * 4096
                                : address + distance;
}

// By how much an instruction with a constant moves the stack pointer.
constexpr int64_t MoveOfStack(uint32_t instruction) {
  const int64_t constant = int64_t{instruction >> 10 & 0xfff} << 12 * (instruction >> 22 & 1);
  if ((instruction & 0xff8003ff) == 0x910003ff) return constant;          // add sp, sp, #n
  if ((instruction & 0xff8003ff) == 0xd10003ff) return -constant;         // sub sp, sp, #n
  const bool moves_with_pair = (instruction & 0xfe8003e0) == 0xa88003e0;  // A push or a pop.
  return moves_with_pair ? 8 * SignedField(instruction, 15, 7) : 0;
}

constexpr bool JumpReaches(int64_t distance) {
  return distance >= -(1 << 27) && distance < 1 << 27;
}
constexpr uint32_t JumpBy(int64_t distance) { return 0x14000000 | (distance >> 2 & 0x3ffffff); }

}  // namespace tailfin::aarch64_code
