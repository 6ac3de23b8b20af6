// A repository whose time and maintenance are in the test's hands.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "common/base/disk.hpp"
#include "daemon/store/repository.hpp"
#include "tests/support/events.hpp"
#include "tests/support/manual_clock.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/unit/store/test_chunk.hpp"

namespace tailfin::testing {

// The numbers from `first` up to, and without, `end`.
std::vector<int64_t> Sequence(int64_t first, int64_t end);
// Those of the events that TestChunk writes, in their order.
std::vector<int64_t> NumbersIn(const Recording& recording);

class StoreTest : public ::testing::Test, public Disk {
 protected:
  static constexpr model::Nanos kMinute = 60 * model::kSecond;
  static constexpr model::Nanos kHour = 60 * kMinute;

  StoreTest() { UseDisk(this); }
  ~StoreTest() override;

  // Closes the repository first, if it is open.
  void Open(const daemon::Limits& limits = {}, bool durable = true);
  // For a test with thousands of folders, each of which a disk may take milliseconds to remove.
  // The next Open begins a repository in memory.
  void MoveToMemory();
  // Leaves the files as they are at this moment for the next Open, as a SIGKILL would.
  void SaveCrashImage(const std::string& name = "image");
  void OpenCrashImage(const std::string& name = "image");

  model::Process Start(const std::string& name = "app", uid_t owner = geteuid());
  void End(const model::Process& process);
  // Each chunk has one event with this much text that does not compress. A process's events are
  // numbered from 0.
  void Write(const model::Process& process, int chunks = 1, size_t text_size = 0);
  using Disk::Write;
  void AddEvent(TestChunk& chunk, const model::Process& process, size_t text_size = 0);
  // Starts a process, writes and ends it.
  model::Process RunBriefly(const std::string& name, int chunks = 1, size_t text_size = 0);
  void Pass(model::Nanos time);

  daemon::StoredStream Stored(const model::Process& process) const;
  // As a dump reads it. What has gone, or is damaged, fails the test.
  static Recording Read(const daemon::StoredStream& stream);
  static Recording Read(const control::Snapshot& snapshot);
  std::vector<int64_t> Numbers(const model::Process& process) const;
  // What `du` says of the repository, the snapshots and the reserve.
  uint64_t DiskUsage() const;

  // Unless a test is about it, syncing would only make it slow.
  int Sync(int /*fd*/) override { return 0; }
  static std::string PathOf(int fd);

  const Sandbox sandbox_;
  std::string state_ = sandbox_.Path("state");
  ManualClock clock_;
  daemon::Limits limits_;
  std::optional<daemon::Repository> repository_;
  std::map<uint64_t, int64_t> emitted_;  // By stream.

 private:
  std::mt19937_64 random_{14};  // NOLINT(cert-msc51-cpp): seeded on purpose.
  uint32_t last_pid_ = 0;
  std::string folder_in_memory_;
};

}  // namespace tailfin::testing
