#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "common/process/symbols/target_files.hpp"

namespace tailfin::symbols {

// The names that a JIT compiler lists in /tmp/perf-PID.map, as lines of "START SIZE name". Make it
// while the process lives; it can be asked afterwards too. For one thread at a time.
class PerfMap {
 public:
  explicit PerfMap(TargetFiles files);
  PerfMap(const PerfMap&) = delete;
  PerfMap& operator=(const PerfMap&) = delete;
  ~PerfMap();  // It never waits for the file.

  // Reads what was appended since the last call. A later line replaces those that it overlaps.
  void Update();
  std::optional<std::string> Find(uint64_t address) const;
  bool empty() const { return entries_.empty(); }

 private:
  struct Entry {
    uint64_t end;
    std::string name;
  };

  void AddLine(const std::string& line);

  TargetFiles files_;
  std::string path_;
  std::optional<File> file_;
  bool may_hang_ = false;
  uint64_t read_to_ = 0;
  std::map<uint64_t, Entry> entries_;
};

}  // namespace tailfin::symbols
