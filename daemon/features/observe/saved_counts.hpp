// A small file that tells the next daemon how much CPU time each stream without shared memory has
// accounted for. What the process has used beyond that, while no daemon ran, is `[not sampled]`.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/base/file.hpp"
#include "format/model/time.hpp"

namespace tailfin::daemon {

// Any thread may call it. A failure to read or write only leaves that time uncounted.
class SavedCounts {
 public:
  // Reads what the last daemon has saved.
  explicit SavedCounts(std::string path);

  // The reading of its process's CPU clock that the last daemon has saved for the stream.
  std::optional<model::Nanos> FindEarlier(uint64_t stream) const;
  void Save(uint64_t stream, model::Nanos cpu_time);
  // Its entry stays in the file until another stream takes the place.
  void Release(uint64_t stream);

 private:
  const std::string path_;
  std::unordered_map<uint64_t, model::Nanos> earlier_;

  std::mutex mutex_;  // Guards the rest.
  Descriptor file_;
  std::unordered_map<uint64_t, size_t> places_;  // By stream.
  std::vector<size_t> free_places_;
};

}  // namespace tailfin::daemon
