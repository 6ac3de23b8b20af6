#include <dwarf.h>
#include <execinfo.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <random>

#include "common/process/symbols/process_unwinder.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::symbols {
namespace {

using namespace ::testing;
using namespace tailfin::testing;
using Kind = walk::UnwindRule::Kind;

std::shared_ptr<const Module> OwnModule(ModuleStore& store, std::string_view name) {
  const std::vector<Mapping> mappings = ReadMappings(getpid());
  for (const Mapping& mapping : mappings) {
    if (mapping.IsModuleCode() && mapping.path.find(name) != std::string::npos) {
      return store.OpenMapped(TargetFiles(getpid()), mapping, mappings);
    }
  }
  throw std::runtime_error("no such module");
}

std::vector<std::string> Names(const NativeStack& stack) {
  std::vector<std::string> names;
  names.reserve(stack.frames.size());
  for (const NativeFrame& frame : stack.frames) {
    names.push_back(frame.module ? frame.module->Resolve(frame.address).back().function : "?");
  }
  return names;
}

NativeStack AwaitBlocked(const Child& child) {
  ModuleStore store;
  ProcessUnwinder unwinder(store, TargetFiles(child.pid()));
  std::optional<NativeStack> stack;
  WaitUntil("it blocks in read", [&] {
    stack = unwinder.UnwindBlocked(child.pid());
    // From 2.41 on, glibc makes a call that can be cancelled in functions of its own.
    while (stack && stack->frames.size() > 1 &&
           Names(*stack).front().find("syscall_cancel") != std::string::npos)
      stack->frames.erase(stack->frames.begin());
    return stack && Names(*stack).front() == "read";
  });
  return stack.value_or(NativeStack{});
}

// How many words below the CFA libdw finds the register; 0 if it is not saved there.
int SlotByLibdw(Dwarf_Frame* frame, int column) {
  Dwarf_Op memory[3];
  Dwarf_Op* steps = nullptr;
  size_t count = 0;
  dwarf_frame_register(frame, column, memory, &steps, &count);
  const bool is_at_offset = count == 2 && steps[0].atom == DW_OP_call_frame_cfa;
  return is_at_offset ? static_cast<int>(static_cast<int64_t>(steps[1].number) / -8) : 0;
}

TEST(UnwindRules, AgreeWithLibdwOnEveryRowOfTheSystemLibraries) {
  ModuleStore store;
  size_t rows = 0;
  size_t unsupported = 0;
  for (const char* name : {"libc.so", "libstdc++", "ld-linux", "[vdso]"}) {
    const auto module = OwnModule(store, name);
    const walk::UnwindTable& table = module->unwind_table();
    ASSERT_FALSE(table.index.empty()) << name;
    const std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> cfi(
        dwarf_getcfi_elf(module->file().elf()), dwarf_cfi_end);
    for (const auto& entry : table.index) {
      Dwarf_Addr address = table.index_address + entry.function;
      const auto function = table.FindFunction(address).value_or(walk::FunctionDescription{});
      ASSERT_EQ(function.begin, address);
      for (Dwarf_Addr next = 0; address < function.end; address = next, ++rows) {
        Dwarf_Frame* frame = nullptr;
        ASSERT_EQ(dwarf_cfi_addrframe(cfi.get(), address, &frame), 0);
        const std::unique_ptr<Dwarf_Frame, decltype(&free)> owner(frame, free);
        dwarf_frame_info(frame, nullptr, &next, nullptr);
        const walk::UnwindRule rule = RuleAt(function, address);
        ASSERT_EQ(rule, RuleAt(function, next - 1));
        unsupported += rule.kind == Kind::kUnsupported;
        const int base = rule.kind == Kind::kFromSp   ? 7
                         : rule.kind == Kind::kFromFp ? 6
                         : rule.kind == Kind::kFromBx ? 3
                                                      : -1;
        if (base < 0) continue;
        Dwarf_Op* cfa = nullptr;
        size_t count = 0;
        dwarf_frame_cfa(frame, &cfa, &count);
        const auto slot = [](uint8_t ours) { return ours == walk::UnwindRule::kLost ? 0 : ours; };
        ASSERT_EQ(std::tuple(base, rule.offset, slot(rule.fp_slot), slot(rule.bx_slot)),
                  std::tuple(cfa->number, cfa->number2, std::max(SlotByLibdw(frame, 6), 0),
                             std::max(SlotByLibdw(frame, 3), 0)))
            << name << " at " << std::hex << address;
      }
    }
  }
  EXPECT_GT(rows, 30'000);
  EXPECT_LT(unsupported, rows / 1000);
}

TEST(UnwindRules, ADamagedTableIsNeverReadPastItsEnd) {
  ModuleStore store;
  const auto module = OwnModule(store, "ld-linux");
  const walk::UnwindTable& whole = module->unwind_table();
  std::mt19937 random(1);
  size_t found = 0;
  for (int round = 0; round < 200; ++round) {
    const std::string_view original = whole.frames.rest();
    std::vector<char> bytes(original.begin(), original.end() - random() % 2000);
    for (int flips = 0; flips < 100; ++flips) bytes[random() % bytes.size()] = random();
    walk::UnwindTable table = whole;
    table.frames = {{bytes.data(), bytes.size()}, whole.frames.address()};
    for (const auto& entry : table.index) {
      const auto function = table.FindFunction(table.index_address + entry.function);
      if (!function) continue;
      ++found;
      const std::string_view code = function->instructions.rest();
      ASSERT_TRUE(code.data() >= bytes.data() && code.end() <= bytes.data() + bytes.size());
      ASSERT_LE(RuleAt(*function, function->end - 1).kind, Kind::kSignal);
    }
  }
  EXPECT_GT(found, 10'000);
}

struct Walks {
  NativeStack in_place, from_copy, from_short_copy;
  int depth_by_libgcc = 0;
} walks;

void WalkHere(int) {
  ModuleStore store;
  ProcessUnwinder unwinder(store, TargetFiles(getpid()));
  ucontext_t context;
  getcontext(&context);
  const walk::Registers registers = walk::Registers::Of(context);
  const std::string copy = ReadProcessMemory(getpid(), registers.sp, 1 << 20);
  void* frames[256];
  walks = {unwinder.UnwindInPlace(registers), unwinder.UnwindCopy(registers, copy),
           unwinder.UnwindCopy(registers, copy.substr(0, 4096)), backtrace(frames, 256)};
}

TEST(Unwinder, CrossesASignalFrameInPlaceAndOnACopy) {
  const auto before = signal(SIGUSR1, WalkHere);
  raise(SIGUSR1);
  signal(SIGUSR1, before);
  EXPECT_FALSE(walks.in_place.truncated);
  EXPECT_EQ(walks.in_place.frames.size(), walks.depth_by_libgcc);
  EXPECT_THAT(Names(walks.in_place), IsSupersetOf({"raise", "main", "_start"}));
  EXPECT_EQ(Names(walks.from_copy), Names(walks.in_place));
  EXPECT_TRUE(walks.from_short_copy.truncated);
}

TEST(Unwinder, WalksABlockedThreadOfAnotherProcess) {
  Child child({BuildPath("tests/stacks/stacks_workload")});
  child.Ask("nothing");
  const NativeStack stack = AwaitBlocked(child);
  EXPECT_FALSE(stack.truncated);
  EXPECT_THAT(Names(stack), IsSupersetOf({"main", "_start"}));
}

TEST(Unwinder, InfersTheFramePointerOfABlockedThread) {
  Child child({BuildPath("tests/stacks/stacks_framed")});
  child.ReadLine();
  const NativeStack stack = AwaitBlocked(child);
  EXPECT_FALSE(stack.truncated);
  EXPECT_THAT(Names(stack), ElementsAre("read", "Wait", "Serve", "main", _, _, "_start"));
}

TEST(Unwinder, WalksAStaticProgramThatHasNoIndex) {
  Child child({BuildPath("tests/stacks/stacks_static")});
  child.Ask("hello");
  const NativeStack stack = AwaitBlocked(child);
  ASSERT_FALSE(stack.frames.front().module->file().FindSegment(PT_GNU_EH_FRAME));
  EXPECT_FALSE(stack.truncated);
  EXPECT_THAT(Names(stack), ElementsAre("read", "main", _, _, "_start"));
}

}  // namespace
}  // namespace tailfin::symbols
