#include "agent/core/stream.hpp"

#include <gtest/gtest.h>
#include <linux/membarrier.h>

#include <csignal>
#include <fstream>
#include <latch>
#include <set>
#include <thread>

#include "agent/core/writer.hpp"

namespace tailfin::agent {
namespace {

constexpr size_t kPool = 16 << 20;

size_t OwnBytes() {
  size_t total = 0;
  for (uintptr_t at = NextOwnMemory(0); at != UINTPTR_MAX;) {
    const size_t size = OwnBytesFrom(at);
    total += size;
    at = NextOwnMemory(at + size);
  }
  return total;
}

bool HasSharedMemory() {
  std::ifstream maps("/proc/self/maps");
  const std::string text{std::istreambuf_iterator<char>(maps), {}};
  return text.find("/memfd:tailfin (deleted)") != std::string::npos;
}

EventType& TickType() {
  static EventType* const type = RegisterType({"test.Tick", ""}, {{"n", wire::FieldKind::kLong}});
  return *type;
}

bool Tick(Context context = Context::kThread) {
  Writer writer(context);
  return writer && writer.Emit(TickType(), {Number(1)});
}

class Streams : public ::testing::Test {
 protected:
  static Stream& Begin() {
    Stream* const stream = Stream::Create(kPool);
    if (stream == nullptr) throw std::system_error(errno, std::generic_category());
    stream->CloseDescriptor();
    Stream::SetLive(stream);
    return *stream;
  }

  void SetUp() override {
    TickType();
    Begin().Retire(true);
    at_first_ = OwnBytes();
  }

  void TearDown() override {
    Begin().Retire(true);
    EXPECT_EQ(OwnBytes(), at_first_);
    EXPECT_FALSE(HasSharedMemory());
    EXPECT_EQ(current_thread, nullptr);
  }

  size_t at_first_ = 0;
};

TEST_F(Streams, SlotsGrowInASignalHandlerWithoutADescriptor) {
  constexpr size_t kThreads = 300;
  Stream& stream = Begin();
  static std::atomic<size_t> written;
  written = 0;
  signal(SIGUSR1, [](int /*signal*/) { written += Tick(Context::kSignalHandler) ? 1 : 0; });
  std::latch all_have_written(kThreads);
  {
    std::vector<std::jthread> threads(kThreads);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        raise(SIGUSR1);
        all_have_written.arrive_and_wait();
      });
    }
  }
  EXPECT_EQ(written, kThreads);
  std::set<uint32_t> ids;
  stream.layout().ForEachSlot([&](const wire::ThreadSlot& slot) { ids.insert(slot.os_id); });
  EXPECT_EQ(ids.size(), kThreads);
  EXPECT_LT(OwnBytes(), at_first_ + kPool + kThreads * 2048);
  stream.Retire(true);
}

TEST_F(Streams, SlotsOfThreadsThatOnlyAHandlerKnewAreUsedAgain) {
  Stream& stream = Begin();
  for (int round = 0; round < 500; ++round) {
    std::jthread([] { EXPECT_TRUE(Tick(Context::kSignalHandler)); }).join();
  }
  EXPECT_LT(stream.header().slots_used, 128);
  stream.Retire(true);
}

TEST_F(Streams, ThePoolGoesAtOnceIfNoThreadIsWriting) {
  Stream& stream = Begin();
  std::latch has_written(1), is_retired(1);
  std::jthread idle([&] {
    EXPECT_TRUE(Tick());
    has_written.count_down();
    is_retired.wait();
    EXPECT_FALSE(Tick());
  });
  has_written.wait();
  stream.Retire(false);
  EXPECT_FALSE(HasSharedMemory());
  EXPECT_LT(OwnBytes(), at_first_ + (128 << 10));
  is_retired.count_down();
}

TEST_F(Streams, AStalledWriterFinishesInPrivateMemory) {
  Stream& stream = Begin();
  std::latch is_writing(1), is_retired(1);
  std::jthread stalled([&] {
    Tick();
    Writer writer;
    is_writing.count_down();
    is_retired.wait();
    for (int count = 0; count < 1000; ++count) writer.Emit(TickType(), {Number(2)});
  });
  is_writing.wait();
  stream.Retire(false);
  EXPECT_FALSE(HasSharedMemory());
  Begin().Retire(false);
  EXPECT_GT(OwnBytes(), at_first_ + kPool);
  is_retired.count_down();
  stalled.join();
  Begin().Retire(false);
  EXPECT_LT(OwnBytes(), at_first_ + (256 << 10));
}

TEST_F(Streams, EndUnderBusyWriters) {
  std::atomic<bool> is_done{false};
  std::atomic<uint64_t> written{0};
  const auto flood = [&] {
    while (!is_done) written += Tick() ? 1 : 0;
  };
  const std::jthread first(flood), second(flood);
  for (int round = 0; round < 20; ++round) {
    const uint64_t before = written;
    Stream& stream = Begin();
    while (written < before + 100) std::this_thread::yield();
    stream.Retire(false);
  }
  is_done = true;
  EXPECT_FALSE(HasSharedMemory());
}

TEST_F(Streams, WhatStaysForOtherThreadsIsSmallAndBounded) {
  ASSERT_EQ(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0), 0);
  for (size_t count = 1; count < Stream::kMostStreams; ++count) Begin().Retire(false);
  Stream& last = Begin();
  EXPECT_EQ(Stream::Create(kPool), nullptr);
  EXPECT_NE(DescribeLackOfMemory("its buffer").find("too often"), std::string::npos);
  EXPECT_LT(OwnBytes(), at_first_ + kPool + Stream::kMostStreams * (48 << 10));
  last.Retire(true);
  // The record of mappings has grown, and keeps its pages.
  EXPECT_LT(OwnBytes(), at_first_ + (64 << 10));
  at_first_ = OwnBytes();
}

TEST(Geometry, KeepsWithinAnyLimitOnFiles) {
  EXPECT_EQ(wire::Geometry::For(wire::kMinPoolSize, wire::kMinPoolSize).file_size, 0);
  for (size_t limit = wire::kMinPoolSize + 8192; limit < 200 << 20; limit += limit / 50) {
    const wire::Geometry geometry = wire::Geometry::For(wire::kMinPoolSize, limit);
    size_t end = geometry.pool_offset + geometry.pool_size;
    for (const auto& [offset, capacity] : geometry.areas) {
      EXPECT_EQ(std::exchange(end, offset + capacity), offset);
    }
    EXPECT_GT(geometry.areas[0].capacity, 0);
    EXPECT_LE(end, geometry.file_size);
    EXPECT_LE(geometry.file_size, limit);
    // The daemon checks a header so.
    EXPECT_TRUE(wire::Geometry::For(wire::kMinPoolSize, geometry.file_size) == geometry);
  }
}

}  // namespace
}  // namespace tailfin::agent
