#include "format/tfin/writer.hpp"

#include <optional>

#include "format/model/constant_copier.hpp"
#include "format/tfin/chunk_encoder.hpp"

namespace tailfin::tfin {
namespace {

class Writer final : public model::Sink {
 public:
  explicit Writer(Output& output) : output_(output) {}

  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    if (batch.rows() == 0) return;
    if (!open_) open_.emplace(chunk, batch.Range().from);
    model::Batch translated = batch;
    std::erase_if(translated.tables, [](const auto& table) { return table.rows() == 0; });
    open_->copier.Translate(translated);
    output_.Write(open_->encoder.Block(open_->constants, translated));
    if (open_->encoder.IsCrowded(open_->constants)) EndChunk(chunk);
  }

  void EndChunk(const model::Chunk& /*chunk*/) override {
    if (open_) output_.Write(open_->encoder.Index(open_->constants));
    open_.reset();
  }

 private:
  struct OpenChunk {
    OpenChunk(const model::Chunk& source, model::Nanos start)
        : copier(source.constants, constants), encoder(source.process, start) {}

    model::Constants constants;
    model::ConstantCopier copier;
    ChunkEncoder encoder;
  };

  Output& output_;
  std::optional<OpenChunk> open_;
};

}  // namespace

std::unique_ptr<model::Sink> MakeWriter(Output& output) { return std::make_unique<Writer>(output); }

}  // namespace tailfin::tfin
