// Reads one finished chunk of a .jfr file into a sink.
#pragma once

#include <memory>
#include <vector>

#include "format/jfr/event_joiner.hpp"
#include "format/jfr/records.hpp"
#include "format/jfr/value_reader.hpp"

namespace tailfin::jfr {

// What a chunk leaves for the next one, in case the same JVM wrote that.
struct Heritage {
  ChunkHeader header;
  std::shared_ptr<const Schema> schema;
  std::unique_ptr<Pools> pools;
  model::Process process;
  model::TimeRange life = model::TimeRange::Empty();  // Of all that process's chunks so far.
};

// Reads the chunk in [offset, end): first its metadata, then its constants, which may follow the
// events that use them, and then the events.
class ChunkReader {
 public:
  ChunkReader(const File& file, const ChunkHeader& header, uint64_t offset, uint64_t end,
              const model::ReadOptions& options);

  // Gives where the next chunk is to be looked for.
  uint64_t Read(Heritage& heritage, model::Sink& sink);

 private:
  struct Stretch {
    uint64_t from, to;
  };

  bool FindSchema(const Heritage* heritage);
  bool TryMetadataAt(uint64_t offset);
  void Survey();
  void Survey(const Record& record, EventJoiner& joiner);
  uint64_t Resume(uint64_t broken);
  std::vector<uint64_t> Landmarks();
  const InputType* EventTypeOf(const Record& record) const;
  void FindProcess(const Heritage& heritage, bool continues);
  bool OfferTotals(model::Sink& sink);
  void ReadEvents(model::Sink& sink);
  void Report(uint64_t from, uint64_t to, const std::string& reason);
  void TellDamage();

  const File& file_;
  ChunkHeader header_;
  uint64_t offset_, end_;
  const model::ReadOptions& options_;
  bool is_whole_;
  RecordReader records_;
  Clock clock_;
  std::shared_ptr<const Schema> schema_;
  std::string schema_fault_ = "the chunk lacks the metadata that explains its events";
  std::unique_ptr<Pools> pools_;
  model::Process process_;

  std::optional<std::vector<uint64_t>> landmarks_;
  std::vector<Stretch> stretches_;  // Of whole records.
  std::vector<uint64_t> counts_;    // Of events, by the index of their type.
  std::vector<uint64_t> first_at_;  // The offset of the first of them.
  model::TimeRange range_ = model::TimeRange::Empty();
  bool is_damaged_ = false;
  std::vector<model::Damage> damage_;
  model::Damage bad_events_;  // The first one's place and reason, and the size of all.
  uint64_t bad_event_count_ = 0;
};

}  // namespace tailfin::jfr
