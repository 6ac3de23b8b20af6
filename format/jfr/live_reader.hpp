// Reads the chunks of a running JVM as they grow. From JDK 14 on, a JVM flushes once a second:
// events, then the constants that they use, and last the header, whose size covers both.
#pragma once

#include <memory>
#include <optional>

#include "format/jfr/records.hpp"
#include "format/jfr/value_reader.hpp"

namespace tailfin::jfr {

// Nothing if the file is no chunk, or the JVM is changing the header just now.
std::optional<ChunkHeader> ReadLiveHeader(const File& file);

class LiveReader {
 public:
  class Receiver {
   public:
    // Asked before an event is decoded.
    virtual bool Wants(const model::EventType& type, model::TimeRange span) = 0;
    // Constants are only ever added, until ForgetConstants.
    virtual void Take(const model::Constants& constants, model::Batch& batch) = 0;
    virtual void ForgetConstants() = 0;

   protected:
    ~Receiver() = default;
  };

  explicit LiveReader(Receiver& receiver) : receiver_(receiver) {}

  // Goes on with the JVM's next chunk.
  void Open(File file);
  const File* file() const { return file_ ? &*file_ : nullptr; }

  // Reads on as far as `header` says. Gives how many records could not be understood.
  uint64_t Read(const ChunkHeader& header, const Clock& clock);

 private:
  bool LoadSchema(RecordReader& records, uint64_t offset);
  void RenewConstants();
  void AddEvent(const InputType& type, std::string_view body);
  void Deliver();

  Receiver& receiver_;
  std::optional<File> file_;
  uint64_t schema_at_ = 0, constants_until_ = 0, events_until_ = 0;
  std::shared_ptr<const Schema> schema_;
  std::unique_ptr<Pools> pools_, previous_pools_;
  Clock clock_{ChunkHeader()};

  uint64_t stamp_ = 0;
  model::Constants constants_;
  std::optional<ValueReader> values_;
  std::vector<model::Id> type_ids_;  // By the index of the type in the schema.
  model::Batch batch_;
  size_t batch_cells_ = 0;
};

}  // namespace tailfin::jfr
