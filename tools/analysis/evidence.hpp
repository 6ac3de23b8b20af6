// What `check` and `diff` gather from a recording, in one reading, before any rule is judged.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/analysis/advice.hpp"
#include "tools/analysis/code_counts.hpp"
#include "tools/analysis/collections.hpp"
#include "tools/analysis/coverage.hpp"
#include "tools/analysis/durations.hpp"
#include "tools/analysis/losses.hpp"
#include "tools/analysis/profile.hpp"
#include "tools/analysis/tee.hpp"

namespace tailfin::analysis {

class EventCounts final : public model::Sink {
 public:
  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    for (const model::EventTable& table : batch.tables) {
      by_type[chunk.constants.types[table.type].name] += table.rows();
    }
  }

  std::map<std::string, uint64_t> by_type;
};

// All that rules can ask about one recording.
struct Evidence {
  Evidence(std::string file_name, Dictionary& dictionary)
      : name(std::move(file_name)), profile(dictionary) {}

  std::string name;
  Profile profile;
  Durations durations;
  EventCounts counts;
  Losses losses;
  Collections collections;
  CodeCounts code;
  Advice advice;
  std::vector<std::string> problems;  // Sentences of `explain`, if a rule asks for them.
  Coverage coverage;  // It is not in `sink`, since it needs the events of all threads.
  Tee sink{{&profile, &durations, &counts, &losses, &collections, &code, &advice}};
};

// Recordings of the same work, which differ only by chance.
using Runs = std::vector<const Evidence*>;

}  // namespace tailfin::analysis
