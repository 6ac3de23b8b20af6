// Plans patches for functions of this program, applies them, and runs the result.
#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "agent/core/abandoned_writes.hpp"
#include "agent/patch/hooks.hpp"
#include "agent/patch/patch.hpp"
#include "agent/patch/probe.hpp"
#include "daemon/features/patching/places.hpp"

// Each takes a number and gives one more. The hook counts the call, and notes where it returns to.
asm(R"(
  .pushsection .text
  .macro shape name
    .p2align 4, 0xcc
    shape_\name:
  .endm
  .macro finish name
    shape_\name\()_end:
  .endm

  counting_hook:
    mov (%rsp), %r11
    lock incq (%r11)
    add $16, %rsp
    mov (%rsp), %r10
    mov %r10, 16(%r11)
    jmp *8(%r11)
  add_one:
    lea 1(%rdi), %rax
    ret

  shape one_byte; push %rbp; mov %rsp, %rbp; lea 1(%rdi), %rax; pop %rbp; ret; finish one_byte
  shape pushes; push %r15; push %r14; push %rbx; mov %rdi, %rbx; lea 1(%rbx), %rax
    pop %rbx; pop %r14; pop %r15; ret; finish pushes
  shape copies; push %r12; mov %rdi, %r12; push %rdi; push %rbx; mov %esi, %ebx; mov %rsp, %rdi
    sub $8, %rsp; mov $1, %eax; add %r12, %rax; add $8, %rsp; pop %rbx; pop %rdi; pop %r12; ret
    finish copies
  shape grows; sub $8, %rsp; lea 1(%rdi), %rax; add $8, %rsp; ret; finish grows
  shape marked; endbr64; lea 1(%rdi), %rax; ret; finish marked
  shape wide; mov $1, %eax; add %rdi, %rax; ret; finish wide
  shape loads; mov one(%rip), %rax; add %rdi, %rax; ret; finish loads
  shape compares; cmpq $1, one(%rip); je add_one; ud2; finish compares
  shape jumps; jmp shape_wide; finish jumps
  shape calls; call add_one; ret; finish calls
  shape calls_pointer; call *pointer(%rip); ret; finish calls_pointer
  shape loops_later; xor %eax, %eax; 1: inc %rax; cmp %rdi, %rax; jbe 1b; ret; finish loops_later
  .p2align 4, 0xcc
  .skip 6, 0xcc
  shape_unaligned: lea 1(%rdi), %rax; nop; nop; nop; nop; ret; finish unaligned
  .skip 16, 0xcc
  .data
  one: .quad 1
  pointer: .quad add_one
  .popsection
)");

#define SHAPES(X)  \
  X(one_byte)      \
  X(pushes)        \
  X(copies)        \
  X(grows)         \
  X(marked)        \
  X(wide)          \
  X(loads)         \
  X(compares)      \
  X(jumps)         \
  X(calls)         \
  X(calls_pointer) \
  X(loops_later)   \
  X(unaligned)
#define DECLARE(name) extern "C" const char shape_##name[], shape_##name##_end[];
SHAPES(DECLARE)
extern "C" void counting_hook();

namespace tailfin {
namespace {

using namespace ::testing;
using namespace std::string_view_literals;
using agent::Patch;

constexpr int kProtection = PROT_READ | PROT_EXEC;

[[gnu::noinline]] uint64_t CallAt(uint64_t address, uint64_t number) {
  return reinterpret_cast<uint64_t (*)(uint64_t)>(address)(number);
}

struct Shape {
  const char* name;
  const char* begin;
  const char* end;

  uint64_t address() const { return reinterpret_cast<uint64_t>(begin); }
  std::string bytes() const { return {begin, 40}; }
  uint64_t Call(uint64_t number) const { return CallAt(address(), number); }
  patching::Placement Place() const {
    return patching::FindPlaces(
        {address(), {begin, end}, {end, -reinterpret_cast<size_t>(end) % 16}});
  }
};

void PrintTo(const Shape& shape, std::ostream* stream) { *stream << shape.name; }

struct Counter {
  std::atomic<uint64_t> calls = 0;
  uint64_t resumption = 0;
  uint64_t return_address = 0;
};

class Patched : public TestWithParam<Shape> {
 protected:
  std::optional<Patch> Prepare(const std::vector<wire::PatchPlace>& places) {
    static agent::CodeSpace space;
    wire::FunctionPlan plan;
    plan.head = GetParam().Place().head;
    plan.places = places;
    auto patch = Patch::Prepare(plan, GetParam().address(), counting_hook, &counter_, space);
    if (patch) counter_.resumption = patch->resumption();
    return patch;
  }

  Counter counter_;
};

TEST_P(Patched, WorksAsBeforeAtEveryPlaceAndChangesOneInstruction) {
  const Shape& shape = GetParam();
  const std::string original = shape.bytes();
  size_t usable = 0;
  for (const wire::PatchPlace& place : shape.Place().places) {
    const auto patch = Prepare({place});
    if (!patch) continue;  // Its landing is taken, which is why there are several.
    ++usable;
    counter_.calls = 0;
    ASSERT_TRUE(patch->Set(true, kProtection));
    EXPECT_EQ(patch->Inspect(), Patch::State::kApplied);
    EXPECT_EQ(shape.Call(41), 42);
    EXPECT_EQ(counter_.calls, 1);
    EXPECT_LT(counter_.return_address - reinterpret_cast<uint64_t>(&CallAt), 100);
    const size_t end = place.offset + place.free_size;
    EXPECT_EQ(shape.bytes().substr(0, place.offset), original.substr(0, place.offset));
    EXPECT_EQ(shape.bytes().substr(std::min(end, original.size())),
              original.substr(std::min(end, original.size())));

    ASSERT_TRUE(patch->Set(false, kProtection));
    EXPECT_EQ(shape.bytes(), original);
    EXPECT_EQ(shape.Call(41), 42);
    EXPECT_EQ(counter_.calls, 1);
  }
  EXPECT_GT(usable, 0);
}

TEST_P(Patched, IsSwitchedWhileThreadsRunIt) {
  const auto patch = Prepare(GetParam().Place().places);
  if (!patch) FAIL() << "there is no room";
  std::atomic<uint64_t> wrong = 0;
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int count = 0; count < 3; ++count) {
    threads.emplace_back([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) wrong += GetParam().Call(3) != 4 ? 1 : 0;
    });
  }
  for (int round = 0; round < 2000 || counter_.calls == 0; ++round) {
    ASSERT_TRUE(patch->Set(true, kProtection));
    ASSERT_TRUE(patch->Set(false, kProtection));
  }
  threads.clear();
  EXPECT_EQ(wrong, 0);
}

#define LIST(name) Shape{#name, shape_##name, shape_##name##_end},
INSTANTIATE_TEST_SUITE_P(Shapes, Patched, ValuesIn(std::vector<Shape>{SHAPES(LIST)}),
                         PrintToStringParamName());

TEST(HeapRoom, AdmitsTheAddressThatLeavesMostRoomFirst) {
  constexpr uint64_t kBreak = 1000, kFar = kBreak + agent::HeapRoom::kAmple + 1;
  const auto order = [](uint64_t least) {
    std::vector<uint64_t> admitted;
    agent::HeapRoom room(kBreak, least);
    do {
      for (const uint64_t address : {kBreak + 5, kBreak, kBreak + 200, kFar, kBreak + 128, 7UL}) {
        if (room.Admits(address)) admitted.push_back(address);
      }
    } while (room.BeginNextRound());
    return admitted;
  };
  EXPECT_THAT(order(0), ElementsAre(kFar, 7, 1200, 1128, 1005, 1000));
  EXPECT_THAT(order(128), ElementsAre(kFar, 7, 1200, 1128));
}

TEST(SuspendedHook, IsLookedAtEverMoreRarelyButGivesWayToAFrameInItsPlace) {
  static int looks;
  static agent::FrameMarker on_another_stack;
  looks = 0;
  agent::SetLeftFrameTest([](uintptr_t /*address*/, uintptr_t /*target*/) { return ++looks < 0; });
  agent::HookFrame frame{};
  agent::tailfin_exit(frame);  // A hook that runs undisturbed begins the count anew.
  const uint64_t marker = agent::running_hook = on_another_stack.Set();
  for (int call = 0; call < 1000; ++call) agent::tailfin_exit(frame);
  EXPECT_EQ(agent::running_hook, marker);
  EXPECT_EQ(looks, 11);  // At the powers of two up to 512, and at 768.

  agent::running_hook = frame.slot() - sizeof(uint64_t);
  agent::tailfin_exit(frame);
  EXPECT_EQ(agent::running_hook, 0);
  agent::SetLeftFrameTest(nullptr);
}

patching::Placement PlaceBytes(std::string_view body, std::string_view gap = {}) {
  return patching::FindPlaces({0x1000, body, gap});
}

TEST(Places, AShortFunctionNeedsPadding) {
  EXPECT_EQ(PlaceBytes("\x31\xc0\xc3").refusal, "is too short");
  EXPECT_EQ(PlaceBytes("\x31\xc0\xc3", "\x55\x48\x89\xe5").refusal, "is too short");
  EXPECT_THAT(PlaceBytes("\x31\xc0\xc3", "\xcc\xcc").places, SizeIs(1));
  EXPECT_EQ(PlaceBytes("\xc3", "\x0f\x1f\x44\x00\x00"sv).places.at(0).free_size, 6);
}

TEST(Places, GoOnPastACopyIntoARegisterThatIsSaved) {
  // push %r12; push %rbx; mov %rdi, %r12; call; ret
  const auto places = PlaceBytes("\x41\x54\x53\x49\x89\xfc\xe8\x01\x01\x01\x01\xc3").places;
  ASSERT_THAT(places, SizeIs(4));
  EXPECT_EQ(places[0].offset, 6);
  EXPECT_EQ(places[0].restoration, "\x4c\x8b\x64\x24\x08");  // mov 8(%rsp), %r12
  // The same with %r13, whose value would be lost.
  EXPECT_THAT(PlaceBytes("\x41\x54\x53\x49\x89\xfd\xe8\x01\x01\x01\x01\xc3").places, SizeIs(3));
}

TEST(Places, ALoopIsNotTakenForCalls) {
  // dec %rdi; jnz to the start; ret
  EXPECT_THAT(PlaceBytes("\x48\xff\xcf\x75\xfb\xc3").refusal, HasSubstr("branches back"));
  // The same after push %rbx, and then with a jump through a register in the place of the jnz.
  EXPECT_THAT(PlaceBytes("\x53\x48\xff\xcf\x75\xfb\x5b\xc3").places,
              ElementsAre(Field(&wire::PatchPlace::offset, 0)));
  EXPECT_THAT(PlaceBytes("\x53\x48\xff\xcf\xff\xe6\x5b\xc3").places,
              ElementsAre(Field(&wire::PatchPlace::offset, 0)));
}

TEST(Places, AJumpBackFromAColdPartIsNotTakenForACall) {
  // sub $8, %rsp; call; add $8, %rsp; ret
  patching::Placement placement =
      PlaceBytes("\x48\x83\xec\x08\xe8\x01\x01\x01\x01\x48\x83\xc4\x08\xc3");
  ASSERT_THAT(placement.places, SizeIs(2));
  patching::HeedColdPart({0xff0, "\xeb\x17"}, 0x1000, placement);  // To the add.
  ASSERT_THAT(placement.places, SizeIs(2));
  patching::HeedColdPart({0xff0, "\xeb\x12"}, 0x1000, placement);  // To the call.
  EXPECT_THAT(placement.places, ElementsAre(Field(&wire::PatchPlace::offset, 0)));
}

TEST(Places, WhatCannotMoveOrBeReadIsRefused) {
  EXPECT_THAT(PlaceBytes("\x0f\x05\x31\xc0\xc3").refusal, HasSubstr("cannot be moved"));
  EXPECT_THAT(PlaceBytes("\xe3\x02\x31\xc0\xc3").refusal, HasSubstr("cannot be moved"));
  EXPECT_THAT(PlaceBytes("\xff\x54\x24\x08\xc3").refusal, HasSubstr("cannot be moved"));
  EXPECT_THAT(PlaceBytes("\x31\xc0\xc3\x06\x07").refusal, HasSubstr("no instructions"));
}

}  // namespace
}  // namespace tailfin
