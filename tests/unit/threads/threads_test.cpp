#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/process/hotspot/cached_memory.hpp"
#include "common/process/threads/deadlocks.hpp"

namespace tailfin::threads {
namespace {

using namespace ::testing;

TEST(FindCycles, LeavesOutThoseThatOnlyWaitForOne) {
  // 0 waits for the cycle 4, 2, 3; 1 for nobody; 5 for itself; and 6 for 0.
  EXPECT_THAT(FindCycles({4, std::nullopt, 3, 4, 2, 5, 0}),
              ElementsAre(ElementsAre(2, 3, 4), ElementsAre(5)));
  EXPECT_THAT(FindCycles({1, 2, std::nullopt}), IsEmpty());
}

// Two pages of this process, and one that cannot be read.
class CachedMemory : public Test {
 protected:
  static constexpr size_t kPage = 4096;

  CachedMemory() { mprotect(pages_, 2 * kPage, PROT_READ | PROT_WRITE); }
  ~CachedMemory() override { munmap(pages_, 3 * kPage); }

  uint64_t Put(size_t offset, std::string_view text) {
    text.copy(pages_ + offset, text.size());
    return reinterpret_cast<uint64_t>(pages_ + offset);
  }

  char* const pages_ =
      static_cast<char*>(mmap(nullptr, 3 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  hotspot::CachedMemory memory_{getpid()};
};

TEST_F(CachedMemory, ReadsAcrossPagesAndGivesZerosWhereThereAreNone) {
  const uint64_t across = Put(kPage - 2, "across");
  const uint64_t last = Put(2 * kPage - 3, "end");
  EXPECT_EQ(memory_.Bytes(across, 4), "acro");
  EXPECT_EQ(memory_.Text(across), "across");
  EXPECT_EQ(memory_.Text(last), "end");
  EXPECT_EQ(memory_.Text(last + 3), "");
  uint64_t word = UINT64_MAX;
  memory_.Read(last + 2, &word, sizeof word);
  EXPECT_EQ(word, 'd');
}

TEST_F(CachedMemory, SeesAChangeOnlyAfterItHasForgotten) {
  const uint64_t place = Put(0, "old");
  EXPECT_EQ(memory_.Text(place), "old");
  Put(0, "new");
  EXPECT_EQ(memory_.Text(place), "old");
  memory_.Forget();
  EXPECT_EQ(memory_.Text(place), "new");
}

TEST_F(CachedMemory, HasOfAStackOnlyWhatItsCopyHas) {
  const uint64_t stack = Put(0, "the stack as it is now");
  memory_.UseStack({stack, stack + kPage, stack + 4, "then"});
  EXPECT_EQ(memory_.Bytes(stack + 4, 4), "then");
  EXPECT_EQ(memory_.Text(stack), "");
  EXPECT_EQ(memory_.Text(stack + 8), "");
}

}  // namespace
}  // namespace tailfin::threads
