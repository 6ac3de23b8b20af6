// The agent moves the one instruction that a jump replaces, so a place is only an offset.
#include <algorithm>
#include <array>
#include <cstring>

#include "common/walk/native/instructions_aarch64.hpp"
#include "daemon/features/patching/places.hpp"

namespace tailfin::patching {
namespace {

using namespace aarch64_code;

constexpr size_t kHeadSize = 8;

uint32_t InstructionAt(std::string_view bytes, size_t offset) {
  uint32_t instruction = 0;
  bytes.copy(reinterpret_cast<char*>(&instruction), sizeof instruction,
             std::min(offset, bytes.size()));
  return instruction;
}

// `adrp` and then `ldr` load a pointer from the global offset table.
class PointerLoads {
 public:
  void Add(uint32_t instruction, uint64_t address) {
    if (const auto page = FormedAddress(instruction, address)) places_[instruction & 31] = *page;
    if ((instruction & 0xffc00000) != 0xf9400000) return;
    const uint64_t page = places_[instruction >> 5 & 31];
    places_[instruction & 31] = page != 0 ? page + uint64_t{8} * (instruction >> 10 & 0xfff) : 0;
  }
  // Where the register of a `br` came from; 0 if that is not known.
  uint64_t PlaceOfTarget(uint32_t jump) const { return places_[jump >> 5 & 31]; }

 private:
  std::array<uint64_t, 32> places_{};
};

struct Flow {
  uint64_t lowest_target = UINT64_MAX;  // Of jumps within the code, from its start.
  std::vector<uint64_t> exits;
  bool has_unseen_jumps = false;
};

Flow FollowJumps(const FunctionCode& code) {
  Flow flow;
  PointerLoads loads;
  for (size_t at = 0; at < code.body.size(); at += 4) {
    const uint32_t instruction = InstructionAt(code.body, at);
    loads.Add(instruction, code.address + at);
    if (const auto target = TargetOfBranch(instruction, code.address + at)) {
      const uint64_t offset = *target - code.address;
      if (offset < code.body.size()) flow.lowest_target = std::min(flow.lowest_target, offset);
      if (offset >= code.body.size()) flow.exits.push_back(*target);
    } else if (IsRegisterJump(instruction)) {
      flow.has_unseen_jumps = true;
      if (const uint64_t place = loads.PlaceOfTarget(instruction)) flow.exits.push_back(place);
    }
  }
  return flow;
}

bool CanMove(uint32_t instruction) {
  const bool loads_nearby = (instruction & 0x3b000000) == 0x18000000;
  const bool traps = instruction >> 24 == 0xd4 || instruction >> 16 == 0;
  return !loads_nearby && !traps && !IsCall(instruction);
}

}  // namespace

Placement FindPlaces(const FunctionCode& code) {
  const uint32_t first = InstructionAt(code.body, 0);
  const uint32_t offset = SignsReturn(first) || IsLandingPad(first) ? 4 : 0;
  if (code.body.size() < offset + 4) return {"is too short"};
  const Flow flow = FollowJumps(code);
  const uint32_t replaced = InstructionAt(code.body, offset);
  // No loop begins at an instruction that moves the stack.
  if (flow.lowest_target <= offset ||
      (offset != 0 && flow.has_unseen_jumps && MoveOfStack(replaced) == 0)) {
    return {"branches back into its first instruction"};
  }
  if (!CanMove(replaced)) return {"begins with an instruction that cannot be moved"};
  return {
      "", std::string(code.body.substr(0, kHeadSize)), {{offset, 4, 0, {}, {}, {}}}, flow.exits};
}

void HeedColdPart(const FunctionCode& part, uint64_t function, Placement& placement) {
  const Flow flow = FollowJumps(part);
  std::erase_if(placement.places, [&](const wire::PatchPlace& place) {
    return place.offset != 0 && std::ranges::count(flow.exits, function + place.offset) != 0;
  });
}

std::optional<uint64_t> PointerOfStub(uint64_t address, std::string_view bytes) {
  const size_t start = IsLandingPad(InstructionAt(bytes, 0)) ? 4 : 0;
  PointerLoads loads;
  for (const size_t at : {start, start + 4}) loads.Add(InstructionAt(bytes, at), address + at);
  const uint64_t place = loads.PlaceOfTarget(17 << 5);  // Every linker's PLT jumps through x17.
  return place != 0 ? std::optional(place) : std::nullopt;
}

}  // namespace tailfin::patching
