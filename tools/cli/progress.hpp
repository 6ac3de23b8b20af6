#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace tailfin::cli {

// A line on standard error that shows only on a terminal, and only once the work has proved long.
// It is wiped at the end of the scope.
class Progress {
 public:
  Progress(std::string label, uint64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Clear(); }

  void Update(uint64_t done);
  // Makes room for a message. The line comes back at the next Update.
  void Clear();

 private:
  std::string label_;
  uint64_t total_;
  bool on_terminal_;
  bool shown_ = false;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace tailfin::cli
