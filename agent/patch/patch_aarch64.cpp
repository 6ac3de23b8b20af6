// Every instruction has the size of a jump, so a patch replaces exactly one: the first, or the
// second where the first is what an indirect call must land on.
#include <cstring>

#include "agent/patch/patch.hpp"
#include "common/walk/native/instructions_aarch64.hpp"

namespace tailfin::agent {
namespace {

using namespace aarch64_code;

constexpr uint64_t kReachOfStub = 120 << 20;
// A stub has the hook's address, the context and a constant, and then its code.
constexpr size_t kHookPlace = 0, kContextPlace = 8, kConstantPlace = 16, kEntryPlace = 24;
constexpr size_t kLargestStub = kEntryPlace + 8 * sizeof(uint32_t);

class Stub {
 public:
  explicit Stub(uint64_t address) : address_(address) {}

  uint64_t next() const { return address_ + bytes_.size(); }
  // Empty if a jump does not reach.
  std::string_view bytes() const { return reaches_ ? bytes_ : std::string_view(); }

  void SetWord(size_t place, uint64_t word) { memcpy(&bytes_[place], &word, sizeof word); }
  void Add(uint32_t instruction) {
    bytes_.append(reinterpret_cast<const char*>(&instruction), sizeof instruction);
  }
  void Load(uint32_t target_register, size_t place) {
    Add(0x58000000 | ((place - bytes_.size()) / 4 & 0x7ffff) << 5 | target_register);  // ldr
  }
  void Jump(uint64_t target) {
    const auto distance = static_cast<int64_t>(target - next());
    reaches_ = reaches_ && JumpReaches(distance);
    Add(JumpBy(distance));
  }

  // Does what the instruction does at `origin`, and goes on behind that.
  void Move(uint32_t instruction, uint64_t origin) {
    const std::optional<uint64_t> target = TargetOfBranch(instruction, origin);
    if (IsDirectJump(instruction)) return Jump(target.value_or(0));
    if (const std::optional<uint64_t> formed = FormedAddress(instruction, origin)) {
      SetWord(kConstantPlace, *formed);
      Load(instruction & 31, kConstantPlace);
    } else if (target) {
      Add((instruction & ~(((1U << DistanceBits(instruction)) - 1) << 5)) | 2 << 5);  // Skips one.
    } else {
      Add(instruction);
    }
    Jump(origin + 4);
    if (target) Jump(*target);
  }

 private:
  uint64_t address_;
  std::string bytes_ = std::string(kEntryPlace, '\0');
  bool reaches_ = true;
};

}  // namespace

std::optional<Patch> Patch::Prepare(const wire::FunctionPlan& function, uint64_t address,
                                    void (*hook)(), const void* context, CodeSpace& space) {
  const size_t offset = function.places.empty() ? 1 : function.places[0].offset;
  if ((offset != 0 && offset != 4) || offset + 4 > function.head.size()) return std::nullopt;
  const uint64_t place = space.TakeNear(address, kLargestStub, kReachOfStub);
  if (place == 0) return std::nullopt;
  uint32_t first = 0, replaced = 0;
  memcpy(&first, function.head.data(), sizeof first);
  memcpy(&replaced, &function.head[offset], sizeof replaced);
  const bool has_signed = offset != 0 && SignsReturn(first);

  Stub stub(place);
  stub.SetWord(kHookPlace, reinterpret_cast<uint64_t>(hook));
  stub.SetWord(kContextPlace, reinterpret_cast<uint64_t>(context));
  if (has_signed) stub.Add(first | 0x80);  // The matching check, which takes the signature off.
  stub.Load(16, kContextPlace);
  stub.Load(17, kHookPlace);
  stub.Add(0xd61f0220);  // br x17
  Patch patch;
  patch.resumption_ = stub.next();
  if (has_signed) stub.Add(first);
  stub.Move(replaced, address + offset);
  if (stub.bytes().empty() || !CodeSpace::Write(place, stub.bytes())) return std::nullopt;

  const uint32_t jump = JumpBy(static_cast<int64_t>(place + kEntryPlace - (address + offset)));
  patch.function_ = address;
  patch.offset_ = offset;
  patch.head_ = function.head;
  patch.jump_.assign(reinterpret_cast<const char*>(&jump), sizeof jump);
  return patch;
}

}  // namespace tailfin::agent
