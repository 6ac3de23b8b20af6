// The seam between formats: every reader feeds a Sink, and every writer and report is one.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "common/settings/labels.hpp"
#include "format/model/batch.hpp"
#include "format/model/constants.hpp"
#include "format/model/time.hpp"

namespace tailfin::model {

struct Process {
  uint32_t pid = 0;
  std::string name = {};
  std::string host = {};
  uint64_t stream = 0;  // Tells apart processes that share a pid, and the programs of one process.
  std::string container = {};  // The id that its runtime gave it; empty outside of one.
  // Those of its settings that were not the defaults when it was dumped, as `tailfin set` takes
  // them.
  std::string settings = {};
  // The kernel's name for it, if `name` is another: "java" where that is a main class.
  std::string program = {};
  uint32_t parent = 0;  // As its recording began; 0 if that is not known.
  tailfin::settings::Labels labels = {};

  // A label, or else the "host", "container", "name", "program", "pid" or "parent". Empty if it has
  // none.
  std::string Attribute(std::string_view key) const;
  bool operator==(const Process&) const = default;
};

struct Chunk {
  Process process;
  TimeRange range = TimeRange::Empty();  // Covers the chunk's events.
  Constants constants;
};

// What a reader can tell of a chunk without decoding its events.
struct Totals {
  std::vector<uint64_t> events_by_type;  // The count for type id 1 comes first.
  uint64_t dropped = 0;
};

// The calls come as (BeginChunk Write* EndChunk)* Finish. The chunk is complete at BeginChunk and
// lives until EndChunk returns. Readers check every id, so a sink need not.
class Sink {
 public:
  virtual ~Sink() = default;
  // A reader may offer this in the place of a whole chunk. A sink that only counts gives true.
  virtual bool TakeTotals(const Chunk& /*chunk*/, const Totals& /*totals*/) { return false; }
  virtual void BeginChunk(const Chunk& /*chunk*/) {}
  virtual void Write(const Chunk& chunk, const Batch& batch) = 0;
  virtual void EndChunk(const Chunk& /*chunk*/) {}
  // Called by whoever made the sink, after the last file.
  virtual void Finish() {}
};

// A stretch of a file that could not be read. Reading goes on after it.
struct Damage {
  uint64_t offset = 0;
  uint64_t size = 0;
  std::string reason;
};

struct ReadOptions {
  // A hint: a reader may skip what lies wholly outside. FilterSink makes the exact cut.
  TimeRange window = {};
  std::function<void(const Damage&)> on_damage = [](const Damage&) {};
  // Told how far into the file the reader has come.
  std::function<void(uint64_t offset)> on_progress = [](uint64_t) {};
  // Also report, as damage of no size, a .tfin chunk that defines a constant twice or for nothing.
  bool strict = false;
  // Told where in the file a chunk begins, before the sink sees it.
  std::function<void(uint64_t offset)> on_chunk = [](uint64_t) {};
  // For the daemon's own chunks, which do not hold Process::settings.
  std::string settings = {};
};

}  // namespace tailfin::model
