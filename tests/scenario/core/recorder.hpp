// A daemon in a sandbox, and the linked test program.
#pragma once

#include <gmock/gmock.h>

#include <map>
#include <memory>

#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kIsSanitized = true;
#else
inline constexpr bool kIsSanitized = false;
#endif

// The events with a field `number`, of which there are too many to keep as rows.
struct Numbers {
  std::map<std::string, std::vector<int64_t>> by_thread;  // Sorted.
  uint64_t count = 0;
  uint64_t dropped = 0;
  uint64_t chunks = 0;
  uint64_t distinct_threads = 0;
  uint64_t wrong_texts = 0;
  std::string loss_causes;
};

// True if they are 0, 1, 2 and so on.
bool CountsFromZero(const std::vector<int64_t>& numbers);

class Recorder : public ::testing::Test, public Sandbox {
 protected:
  // In the foreground, so that the test can signal it and sees what a sanitizer says.
  void StartDaemon(const Words& flags = {});
  void KillDaemon();
  void TearDown() override;

  // Returns once it answers. CPU sampling is off, so that every event is one that the test made.
  std::unique_ptr<Child> StartEmitter(const std::string& settings = "", const Words& prefix = {});

  // These also check that every chunk of the file stands alone.
  std::string DumpToFile(const Words& arguments);
  Recording Dump(const Words& arguments) { return Recording::Load(DumpToFile(arguments)); }
  Numbers DumpNumbers(const Words& arguments);

  std::vector<std::string> ChunkFiles() const;
  std::string StateOf(const Child& process) const;

  std::unique_ptr<Child> daemon_;
};

}  // namespace tailfin::testing
