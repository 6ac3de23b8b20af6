// Follows each native frame of a stream's chunks with its Symbol. The files are read on another
// thread, so a frame's name may come some cycles after the frame.
#pragma once

#include <future>
#include <map>
#include <memory>

#include "common/process/symbols/process_symbols.hpp"
#include "daemon/ingest/chunk_series.hpp"

namespace tailfin::daemon {

class Namer final : public Contributor {
 public:
  explicit Namer(symbols::TargetFiles files);

  void Contribute(ChunkSeries& series, Moment moment) override;
  bool IsBusy() const override;

 private:
  struct Question {
    symbols::ModuleName module;
    std::shared_ptr<const symbols::Module> opened;  // Null if it has to be found by its name.
    std::vector<model::Id> frames;
    std::vector<uint64_t> addresses;
    std::vector<std::vector<symbols::SourceFrame>> answers;
  };
  using Questions = std::map<model::Id, Question>;  // By native module.

  Questions CollectQuestions(OpenChunk& chunk);
  void HoldNewModules(const model::Constants& constants);
  void StartJob(Questions questions);
  void FinishJob(ChunkSeries& series, Moment moment);
  void AddSymbol(OpenChunk& chunk, model::Id frame, const std::vector<symbols::SourceFrame>& names);

  std::shared_ptr<symbols::ProcessSymbols> symbols_;
  std::future<Questions> job_;
  std::future<void> holding_;
  std::chrono::steady_clock::time_point job_start_;
  uint64_t job_generation_ = 0;
  bool holds_modules_ = false;

  // About the open chunk.
  uint64_t generation_ = 0;
  model::Id frames_asked_ = 0;
  model::Id modules_held_ = 0;
  std::map<std::pair<model::Id, std::string>, model::Id> methods_;
};

}  // namespace tailfin::daemon
