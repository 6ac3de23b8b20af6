#include <gtest/gtest.h>
#include <sys/wait.h>

#include <cstring>
#include <random>
#include <thread>

#include "agent/platform/own_memory.hpp"
#include "agent/platform/private_heap.hpp"

namespace tailfin::agent {
namespace {

// Keeps some blocks, each filled with a byte of its own. False if one changes or is misaligned.
bool Churn(uint32_t seed, int rounds) {
  struct Block {
    char* memory;
    size_t size;
    char fill;
  };
  std::array<Block, 32> blocks{};
  std::minstd_rand random(seed);
  bool is_sound = true;
  const auto release = [&](const Block& block) {
    is_sound = is_sound &&
               (block.size == 0 || (block.memory[0] == block.fill &&
                                    memcmp(block.memory, block.memory + 1, block.size - 1) == 0));
    FreePrivate(block.memory);
  };
  for (int round = 0; round < rounds; ++round) {
    Block& block = blocks[random() % blocks.size()];
    release(block);
    const size_t size = random() % (size_t{1} << random() % 17);
    const size_t alignment = size_t{1} << random() % 13;
    block = {static_cast<char*>(AllocatePrivate(size, alignment)), size,
             static_cast<char>(random())};
    if (block.memory == nullptr) return false;
    is_sound = is_sound && reinterpret_cast<uintptr_t>(block.memory) % alignment == 0;
    memset(block.memory, block.fill, size);
  }
  for (const Block& block : blocks) release(block);
  return is_sound;
}

TEST(PrivateHeap, ServesManyThreadsAndTheChildrenForkedAmongThem) {
  std::atomic<bool> is_done{false};
  std::vector<std::jthread> threads;
  for (uint32_t seed = 1; seed <= 3; ++seed) {
    threads.emplace_back([&, seed] {
      while (!is_done) EXPECT_TRUE(Churn(seed, 1000));
    });
  }
  for (int round = 0; round < 30; ++round) {
    const pid_t child = fork();
    if (child == 0) _exit(Churn(round + 10, 300) ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  is_done = true;
}

TEST(PrivateHeap, UsesASmallBlockAgainAndUnmapsALargeOne) {
  void* const small = AllocatePrivate(1000);
  FreePrivate(small);
  EXPECT_EQ(AllocatePrivate(990), small);
  FreePrivate(small);

  void* const large = AllocatePrivate(1 << 20);
  const auto address = reinterpret_cast<uintptr_t>(large);
  EXPECT_GE(OwnBytesFrom(address), 1 << 20);
  FreePrivate(large);
  EXPECT_EQ(OwnBytesFrom(address), 0);
}

TEST(PrivateHeap, RefusesWhatCannotBeHad) {
  EXPECT_EQ(AllocatePrivate(SIZE_MAX), nullptr);
  EXPECT_EQ(AllocatePrivate(size_t{1} << 60), nullptr);
}

}  // namespace
}  // namespace tailfin::agent
