#include "agent/platform/own_memory.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <fstream>

#include "agent/core/stream.hpp"

namespace tailfin::agent {
namespace {

constexpr size_t kPage = wire::kPageSize;

uintptr_t AddressOf(const void* memory) { return reinterpret_cast<uintptr_t>(memory); }

TEST(OwnMemory, KnowsTheLibraryAndNotTheStack) {
  EXPECT_NE(OwnBytesFrom(AddressOf(reinterpret_cast<void*>(&MapPrivate))), 0);
  const int local = 0;
  EXPECT_EQ(OwnBytesFrom(AddressOf(&local)), 0);
  EXPECT_EQ(NextOwnMemory(UINTPTR_MAX - kPage), UINTPTR_MAX);
}

TEST(OwnMemory, TellsThousandsOfRunsFromTheGapsBetween) {
  constexpr size_t kRuns = 1500;
  char* const range = static_cast<char*>(
      mmap(nullptr, 3 * kRuns * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  // Each run is a gap and then two mappings that touch.
  const auto page = [&](size_t run, size_t index) { return range + (3 * run + index) * kPage; };
  for (size_t run = 0; run < kRuns; ++run) {
    NoteOwnMemory(page(run, 2), 1);
    NoteOwnMemory(page(run, 1), kPage);
  }
  for (size_t run = 0; run < kRuns - 1; run += 99) {
    EXPECT_EQ(OwnBytesFrom(AddressOf(page(run, 0))), 0);
    EXPECT_EQ(NextOwnMemory(AddressOf(page(run, 0))), AddressOf(page(run, 1)));
    EXPECT_EQ(NextOwnMemory(AddressOf(page(run, 1) + 5)), AddressOf(page(run, 1) + 5));
    EXPECT_EQ(OwnBytesFrom(AddressOf(page(run, 1) + 5)), 2 * kPage - 5);
  }
  for (size_t index = 0; index < 3 * kRuns; ++index) ForgetOwnMemory(page(0, index));
  EXPECT_GE(NextOwnMemory(AddressOf(range)), AddressOf(page(kRuns, 0)));
  munmap(range, 3 * kRuns * kPage);
}

size_t KibibytesOf(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) {
  }
  size_t size = 0;
  status >> size;
  return size;
}

// Gives what went wrong.
const char* MapUnderFutureLock() {
  KibibytesOf("VmLck:");  // The heap grows now, and not once that would be locked.
  const rlimit small{64 << 10, 64 << 10};
  // Root may exceed the limit.
  if (setrlimit(RLIMIT_MEMLOCK, &small) != 0 || (geteuid() == 0 && setuid(65534) != 0) ||
      syscall(SYS_mlockall, MCL_FUTURE) != 0) {
    return "cannot lock";
  }
  const size_t resident = KibibytesOf("VmRSS:");
  Stream* const stream = Stream::Create(16 << 20);
  if (stream == nullptr || MapPrivate(16 << 20) == nullptr ||
      stream->layout().Open(wire::Area::kCalls, 0, 16 << 20) == nullptr) {
    return "refused";
  }
  if (KibibytesOf("VmLck:") != 0) return "locked";
  return KibibytesOf("VmRSS:") > resident + 4096 ? "populated" : "fine";
}

TEST(OwnMemory, EscapesTheLockOnFutureMappings) {
  EXPECT_EXIT((fputs(MapUnderFutureLock(), stderr), _exit(0)), ::testing::ExitedWithCode(0),
              "fine");
}

}  // namespace
}  // namespace tailfin::agent
