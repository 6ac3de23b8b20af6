// The folder in which a JVM keeps its own recorder's chunks. It is found by the file that the JVM
// has open for writing, so that nothing need be asked of the JVM.
#pragma once

#include <optional>

#include "common/process/symbols/target_files.hpp"
#include "format/model/time.hpp"

namespace tailfin::daemon {

class JfrRepository {
 public:
  explicit JfrRepository(symbols::TargetFiles files) : files_(std::move(files)) {}

  // The earliest chunk that began after the one given last, and had not ended by `since`.
  std::optional<File> NextChunk(model::Nanos since);

 private:
  std::optional<File> FindInFolder(model::Nanos since);
  void Locate();

  symbols::TargetFiles files_;
  Descriptor folder_;
  model::Nanos last_start_ = 0;
  model::Nanos last_found_at_ = model::Now();
  model::Nanos next_search_at_ = 0;
};

}  // namespace tailfin::daemon
