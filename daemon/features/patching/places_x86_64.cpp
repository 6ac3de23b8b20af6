#include <Zydis/Zydis.h>

#include <algorithm>
#include <map>
#include <set>

#include "daemon/features/patching/places.hpp"

namespace tailfin::patching {
namespace {

constexpr size_t kJumpSize = 5;
constexpr size_t kMaxHeadSize = 40;
constexpr size_t kMaxPlaces = 12;

struct Instruction : ZydisDecodedInstruction {
  uint64_t address = 0;
  std::string_view bytes;

  uint64_t end() const { return address + length; }
  bool Is(ZydisInstructionCategory category) const { return meta.category == category; }
  bool IsJump() const { return Is(ZYDIS_CATEGORY_COND_BR) || Is(ZYDIS_CATEGORY_UNCOND_BR); }
  bool IsPadding() const {
    return mnemonic == ZYDIS_MNEMONIC_NOP || mnemonic == ZYDIS_MNEMONIC_INT3;
  }
  bool PushesRegister() const {
    return mnemonic == ZYDIS_MNEMONIC_PUSH && opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
           (opcode & 0xf8) == 0x50 && operand_width == 64;
  }
  // No loop can begin at such an instruction: a push, `sub $n, %rsp` or `mov %rsp, %rbp`.
  bool BuildsFrame() const {
    return PushesRegister() || bytes.starts_with("\x48\x83\xec") ||
           bytes.starts_with("\x48\x81\xec") || bytes == "\x48\x89\xe5";
  }

  int PushedRegister() const { return (opcode & 7) | raw.rex.B << 3; }
  // The register that it sets, if it is a `mov` from another register.
  std::optional<int> CopyTarget() const {
    const bool is_copy = mnemonic == ZYDIS_MNEMONIC_MOV && opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
                         opcode == 0x89 && raw.modrm.mod == 3;
    return is_copy ? std::optional<int>(raw.modrm.rm | raw.rex.B << 3) : std::nullopt;
  }

  // By how much it lowers the stack pointer; nothing if it does more than that.
  std::optional<uint32_t> StackGrowth() const {
    if (PushesRegister()) return sizeof(uint64_t);
    if (bytes.starts_with("\x48\x83\xec")) return static_cast<uint8_t>(bytes[3]);
    if (mnemonic == ZYDIS_MNEMONIC_ENDBR64 || mnemonic == ZYDIS_MNEMONIC_NOP) return 0;
    return std::nullopt;
  }

  std::optional<uint64_t> Target() const {
    if (raw.imm[0].is_relative == 0) return std::nullopt;
    return end() + raw.imm[0].value.s;
  }
  std::optional<uint64_t> RelativeOperand() const {
    if ((attributes & ZYDIS_ATTRIB_IS_RELATIVE) == 0 || Target()) return std::nullopt;
    return end() + raw.disp.value;
  }
};

std::optional<Instruction> Decode(uint64_t address, std::string_view bytes) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  Instruction instruction{};
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, bytes.data(), bytes.size(),
                                                  &instruction))) {
    return std::nullopt;
  }
  instruction.address = address;
  instruction.bytes = bytes.substr(0, instruction.length);
  return instruction;
}

struct Flow {
  std::set<uint64_t> targets;  // Of jumps within the head.
  std::vector<uint64_t> exits;
  // Through a table, or from a cold part that lies elsewhere.
  bool has_unseen_jumps = false;
};

std::optional<Flow> FollowJumps(const FunctionCode& code) {
  Flow flow;
  for (size_t at = 0; at < code.body.size();) {
    const auto instruction = Decode(code.address + at, code.body.substr(at));
    if (!instruction) return std::nullopt;
    at += instruction->length;
    if (!instruction->IsJump()) continue;
    if (const auto target = instruction->Target(); !target) {
      const auto pointer = instruction->RelativeOperand();
      if (pointer) flow.exits.push_back(*pointer);
      flow.has_unseen_jumps |= !pointer;
    } else if (*target - code.address >= code.body.size()) {
      flow.exits.push_back(*target);
      flow.has_unseen_jumps |= instruction->Is(ZYDIS_CATEGORY_COND_BR);
    } else if (*target - code.address < kMaxHeadSize) {
      flow.targets.insert(*target);
    }
  }
  return flow;
}

size_t PaddingSize(std::string_view gap) {
  size_t size = 0;
  for (;;) {
    const auto instruction = Decode(0, gap.substr(size));
    if (!instruction || !instruction->IsPadding()) return size;
    size += instruction->length;
  }
}

// What the first instructions of a function have done, for as long as a stub can undo it and so see
// the call as it began.
class Prologue {
 public:
  // False if the instruction cannot be undone.
  bool Add(const Instruction& instruction) {
    if (const std::optional<int> target = instruction.CopyTarget()) {
      changed_.insert(*target);
      return *target != kStackPointer && saved_at_.contains(*target);
    }
    const std::optional<uint32_t> growth = instruction.StackGrowth();
    if (!growth || pushed_ + *growth > INT8_MAX) return false;
    pushed_ += *growth;
    if (instruction.PushesRegister()) saved_at_.emplace(instruction.PushedRegister(), pushed_);
    return true;
  }

  uint32_t pushed() const { return pushed_; }

  // A `mov n(%rsp), %register` for each register that has changed.
  std::string Restoration() const {
    std::string code;
    for (const int number : changed_) {
      code += {number < 8 ? '\x48' : '\x4c', '\x8b', static_cast<char>(0x44 | (number & 7) << 3),
               '\x24', static_cast<char>(pushed_ - saved_at_.at(number))};
    }
    return code;
  }

 private:
  static constexpr int kStackPointer = 4;

  uint32_t pushed_ = 0;
  std::map<int, uint32_t> saved_at_;  // By register: `pushed_` just after its first push.
  std::set<int> changed_;
};

// Writes PatchPlace::resumption.
class Assembler {
 public:
  Assembler(uint64_t origin, wire::PatchPlace& place) : origin_(origin), place_(place) {}

  void Append(std::string_view bytes) { place_.resumption += bytes; }
  void AppendWithDistance(std::string_view opcode, uint64_t target) {
    Append(opcode);
    place_.resumption.append(sizeof(int32_t), '\0');
    SetDistance(place_.resumption.size() - sizeof(int32_t), target);
  }
  void Jump(uint64_t target) { AppendWithDistance("\xe9", target); }

  // False if the instruction would not do the same in another place.
  bool Move(const Instruction& instruction) {
    if (instruction.Is(ZYDIS_CATEGORY_SYSCALL) || instruction.Is(ZYDIS_CATEGORY_INTERRUPT) ||
        instruction.address_width != 64) {
      return false;
    }
    if (instruction.Is(ZYDIS_CATEGORY_CALL)) return MoveCall(instruction);
    const auto target = instruction.Target();
    if (!target) {
      Copy(instruction);
    } else if (instruction.mnemonic == ZYDIS_MNEMONIC_JMP) {
      Jump(*target);
    } else if ((instruction.opcode & 0xf0) == 0x70 || (instruction.opcode & 0xf0) == 0x80) {
      const char opcode[] = {'\x0f', static_cast<char>(0x80 | (instruction.opcode & 0x0f))};
      AppendWithDistance({opcode, sizeof opcode}, *target);
    } else {
      return false;
    }
    Jump(instruction.end());
    return true;
  }

 private:
  // The distance counts from the end of the code so far.
  void SetDistance(size_t offset, uint64_t target) {
    const auto distance = static_cast<int32_t>(target - (origin_ + place_.resumption.size()));
    std::memcpy(&place_.resumption[offset], &distance, sizeof distance);
    place_.distances.push_back(offset);
  }

  void Copy(const Instruction& instruction) {
    const size_t start = place_.resumption.size();
    Append(instruction.bytes);
    if (const auto operand = instruction.RelativeOperand()) {
      SetDistance(start + instruction.raw.disp.offset, *operand);
    }
  }

  // The callee must return into the function itself, where unwinders know their way.
  bool MoveCall(const Instruction& call) {
    const auto target = call.Target();
    const bool may_use_stack = call.raw.modrm.rm == 4;
    if (!target && (may_use_stack || call.raw.modrm.reg != 2)) return false;
    Append("\x50\x50");                              // push %rax, twice
    AppendWithDistance("\x48\x8d\x05", call.end());  // lea end(%rip), %rax
    Append("\x48\x89\x44\x24\x08\x58");              // mov %rax, 8(%rsp); pop %rax
    if (target) {
      Jump(*target);
    } else {
      const size_t operation = place_.resumption.size() + call.raw.modrm.offset;
      Copy(call);
      place_.resumption[operation] ^= (0b010 ^ 0b100) << 3;  // call becomes jmp
    }
    return true;
  }

  uint64_t origin_;
  wire::PatchPlace& place_;
};

}  // namespace

Placement FindPlaces(const FunctionCode& code) {
  const std::optional<Flow> flow = FollowJumps(code);
  if (!flow) return {"holds bytes that are no instructions"};
  const std::string_view padding = code.gap.substr(0, PaddingSize(code.gap));
  Placement placement{"is too short"};
  placement.head = std::string(code.body.substr(0, kMaxHeadSize)).append(padding);
  placement.head.resize(std::min(placement.head.size(), kMaxHeadSize));
  placement.exits = flow->exits;

  Prologue prologue;
  for (uint32_t offset = 0; offset < code.body.size();) {
    const auto instruction = Decode(code.address + offset, code.body.substr(offset));
    if (!instruction || offset + kJumpSize > placement.head.size()) break;
    if (!flow->targets.empty() && *flow->targets.begin() < instruction->end()) {
      placement.refusal = "branches back into its first instruction";
      break;
    }
    if (offset != 0 && flow->has_unseen_jumps && !instruction->BuildsFrame()) break;

    wire::PatchPlace place{offset, instruction->length,   prologue.pushed(), {},
                           {},     prologue.Restoration()};
    const bool is_last = offset + instruction->length == code.body.size();
    if (is_last &&
        (instruction->Is(ZYDIS_CATEGORY_RET) || instruction->Is(ZYDIS_CATEGORY_UNCOND_BR))) {
      place.free_size += padding.size();
    }
    Assembler assembler(code.address, place);
    assembler.Append(code.body.substr(0, offset));
    if (!assembler.Move(*instruction)) {
      placement.refusal = "begins with an instruction that cannot be moved";
      break;
    }
    placement.places.push_back(std::move(place));

    if (placement.places.size() == kMaxPlaces || !prologue.Add(*instruction)) break;
    offset += instruction->length;
  }
  if (!placement.places.empty()) placement.refusal.clear();
  // The more bytes are free, the more functions can share the page on which their jumps land.
  std::ranges::stable_sort(placement.places, std::greater(), [](const wire::PatchPlace& place) {
    return std::min<size_t>(place.free_size, kJumpSize);
  });
  return placement;
}

void HeedColdPart(const FunctionCode& part, uint64_t function, Placement& placement) {
  const std::optional<Flow> flow = FollowJumps(part);
  std::erase_if(placement.places, [&](const wire::PatchPlace& place) {
    const auto skips_entry = [&](uint64_t exit) { return exit - (function + 1) < place.offset; };
    return place.offset != 0 && (!flow || std::ranges::any_of(flow->exits, skips_entry));
  });
}

std::optional<uint64_t> PointerOfStub(uint64_t address, std::string_view bytes) {
  auto instruction = Decode(address, bytes);
  if (instruction && instruction->mnemonic == ZYDIS_MNEMONIC_ENDBR64) {
    instruction = Decode(instruction->end(), bytes.substr(instruction->length));
  }
  return instruction && instruction->IsJump() ? instruction->RelativeOperand() : std::nullopt;
}

}  // namespace tailfin::patching
