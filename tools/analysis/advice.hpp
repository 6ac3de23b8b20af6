// What to do when a recording lacks the events that a question needs. That depends on the settings
// that it was made with: advice to turn on what was on would be false.
#pragma once

#include <set>
#include <string>

#include "format/model/sink.hpp"

namespace tailfin::analysis {

// The setting that records a measure.
inline std::string_view SettingOf(std::string_view measure) {
  if (measure == "runnable" || measure == "elapsed") return "wall";
  return measure == "live" ? "leaks" : measure;
}

class Advice final : public model::Sink {
 public:
  void BeginChunk(const model::Chunk& chunk) override;
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;

  // `setting` is cpu, wall, alloc, leaks, lock, exceptions, trace or profile.
  std::string For(std::string_view setting) const;
  bool WasOn(std::string_view setting) const;

 private:
  std::set<std::string> settings_;           // Of each process.
  std::set<std::string, std::less<>> seen_;  // The settings that its events come from.
};

}  // namespace tailfin::analysis
