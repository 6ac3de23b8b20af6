// Turns records, already copied out of shared memory, into rows of one chunk.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "daemon/ingest/resolver.hpp"
#include "daemon/ingest/shared_memory.hpp"
#include "daemon/ingest/tick_converter.hpp"
#include "daemon/ingest/type_notes.hpp"

namespace tailfin::daemon {

// Turns one kind of record, which a feature has defined, into rows of one chunk.
class RecordReader {
 public:
  virtual ~RecordReader() = default;
  // `thread` is that of the record's block. False if the record is malformed.
  virtual bool Read(std::string_view untrusted_record, wire::TraceId thread,
                    const TickConverter& clock) = 0;
};

class EventDecoder {
 public:
  EventDecoder(Definitions& definitions, OpenChunk& chunk, Resolver& resolver)
      : definitions_(definitions), chunk_(chunk), resolver_(resolver) {}

  // How many bytes behind the records may be read, whatever they hold.
  static constexpr size_t kSlack = 16;

  // Takes records off the front until they end or the chunk's batch has enough text. It takes all
  // that is left from the first one that is malformed. Meanwhile it has the processor fetch the
  // `upcoming` bytes, if any, which another core has written.
  void Decode(std::string_view& records, const BlockView& block, const TickConverter& clock,
              const char* upcoming = nullptr);
  // Call it before the chunk writes a block.
  void EndBatch(model::Nanos now);

  // `what` is the records' RecordHeader::what.
  void AddReader(uint32_t what, std::unique_ptr<RecordReader> reader) {
    readers_.emplace_back(what, std::move(reader));
  }
  // Null if there is none.
  RecordReader* FindReader(uint32_t what) const {
    for (const auto& [known, reader] : readers_) {
      if (known == what) return reader.get();
    }
    return nullptr;
  }
  OpenChunk& chunk() { return chunk_; }
  Resolver& resolver() { return resolver_; }

 private:
  // How to read the events of one type.
  struct Plan {
    model::EventType type;
    model::Id id = model::kNone;  // Until its first sound event.
    size_t fixed_size = 0;
    // For QueueUsual. Without a string the mask is 0; with several, no record is usual.
    size_t usual_size = 0;
    size_t string_offset = 0;
    uint64_t string_mask = 0;
    std::vector<wire::FieldKind> kinds;
    std::vector<CoarseTime> coarse_times;
    std::vector<uint32_t> string_offsets;  // Of the words of string fields.
    // Sound ones wait here, up to `next`, for AddRows. `full` is `next` unless some are waiting.
    std::vector<const char*> records;
    const char** next = nullptr;
    const char** full = nullptr;
    std::vector<wire::RequestContext> contexts;  // One for each of those, or none.
  };

  // A short string as two words, which saves hashing and comparing bytes.
  struct alignas(32) ShortString {
    uint64_t words[2] = {0, UINT64_MAX};  // No string is that long.
    uint64_t index = 0;                   // In the batch.
  };

  Plan* MakePlan(uint32_t type_id, bool has_context);
  std::string_view QueueUsual(std::string_view records, const char* upcoming);
  void Queue(Plan& plan, std::string_view record);
  bool AddOther(uint32_t what, std::string_view record, const BlockView& block,
                const TickConverter& clock, size_t& text_size);
  static bool IsSound(const Plan& plan, std::string_view record, size_t& text_size);
  void AddRows(Plan& plan, wire::TraceId thread, const TickConverter& clock);
  template <class TextOfRow>
  void FillStrings(std::span<const char* const> records, size_t offset, uint64_t* cells,
                   const TextOfRow& text_of_row);
  uint64_t OtherStringCell(uint64_t word, const char* text);

  Definitions& definitions_;
  OpenChunk& chunk_;
  Resolver& resolver_;
  std::vector<std::pair<uint32_t, std::unique_ptr<RecordReader>>> readers_;
  std::vector<std::unique_ptr<Plan>> plans_, plans_with_context_;  // By trace id.
  std::vector<Plan*> waiting_;
  std::vector<const char*> texts_;  // By row: its next inline string.
  // Made with the first string, since most streams have none and there may be thousands.
  std::unique_ptr<std::array<ShortString, 1024>> short_strings_;
  bool has_short_strings_ = false;  // In this batch.
  std::unordered_map<wire::TraceId, uint32_t> strings_in_batch_;
  uint64_t malformed_ = 0;
};

}  // namespace tailfin::daemon
