// A second series of chunks in a stream, for events that bring their own constants.
#pragma once

#include <optional>

#include "daemon/store/repository.hpp"
#include "format/model/constant_copier.hpp"

namespace tailfin::daemon {

class ImportedChunks {
 public:
  ImportedChunks(Repository& repository, model::Process process)
      : repository_(repository), process_(std::move(process)) {}

  // `source` is the same, and only grows, until Seal. False if the disk did not take the events.
  bool Write(const model::Constants& source, const model::Batch& batch);
  void Seal();
  // Also needed while no events come, or the repository takes the open chunk for an abandoned one.
  void SealIfDue();

 private:
  struct Chunk {
    Chunk(const model::Constants& source, const model::Process& process, model::Nanos begins)
        : start(begins), copier(source, constants), encoder(process, start) {}

    model::Nanos start;
    model::Constants constants;
    model::ConstantCopier copier;
    tfin::ChunkEncoder encoder;
  };

  bool TryWrite(const model::Constants& source, model::Batch batch);
  bool Append(bool is_first, const std::string& records, bool seals);
  bool IsDue() const;

  Repository& repository_;
  const model::Process process_;
  std::optional<Chunk> chunk_;
};

}  // namespace tailfin::daemon
