// Writes one chunk to a repository, in the place of the daemon's ingest.
#pragma once

#include <optional>
#include <string>

#include "common/base/error.hpp"
#include "daemon/store/repository.hpp"

namespace tailfin::testing {

class TestChunk {
 public:
  TestChunk(daemon::Repository& repository, const model::Process& process)
      : repository_(repository),
        process_(process),
        start_(repository.TakeChunkStart(process.stream)),
        encoder_(process, start_) {}

  model::Nanos start() const { return start_; }

  // Adds an event with the fields `number` and `text` to the next block.
  void Add(model::Nanos time, uint64_t number, std::optional<std::string_view> text = {},
           const std::string& type_name = "app.Step") {
    model::Id type = 1;
    while (type <= constants_.types.count() && constants_.types[type].name != type_name) ++type;
    if (type > constants_.types.count()) {
      constants_.types.Add(
          {.name = type_name, .fields = {{"number"}, {"text", model::FieldKind::kString}}});
    }
    auto table = std::ranges::find(batch_.tables, type, &model::EventTable::type);
    if (table == batch_.tables.end()) table = batch_.tables.emplace(table, type, 2);
    table->AddRow(
        {static_cast<uint64_t>(time), 0, 0, 0, number, text ? batch_.strings.Add(*text) : 0});
  }

  void AddLoss(const model::Loss& loss) {
    batch_.tables.emplace_back(constants_.types.Add(model::LossType()),
                               model::LossType().fields.size());
    model::AddLoss(loss, batch_.tables.back(), batch_.strings);
  }

  // Appends a block. Once the repository has refused one, the events go to its queue.
  void Write(uint64_t serial = 0) {
    if (batch_.rows() == 0) return;
    const bool is_first = encoder_.size() == 0;
    Append(is_first, encoder_.Block(constants_, batch_, serial), false);
    if (is_refused_) repository_.QueueBatch({process_, batch_.Range(), constants_}, batch_);
    batch_ = {};
  }

  void Seal() {
    Write();
    Append(false, encoder_.Index(constants_), true);
  }

  // Gives the whole chunk to the queue, in the place of Write and Seal.
  void Queue() {
    std::string bytes = encoder_.Block(constants_, batch_);
    bytes += encoder_.Index(constants_);
    repository_.Queue(process_.stream, std::move(bytes), encoder_.totals());
  }

 private:
  void Append(bool is_first, const std::string& records, bool seals) {
    if (is_refused_) return;
    try {
      repository_.Append(process_.stream, start_, is_first, records, encoder_.totals(), seals);
    } catch (const Error&) {
      is_refused_ = true;
    }
  }

  daemon::Repository& repository_;
  const model::Process process_;
  const model::Nanos start_;
  tfin::ChunkEncoder encoder_;
  model::Constants constants_;
  model::Batch batch_;
  bool is_refused_ = false;
};

}  // namespace tailfin::testing
