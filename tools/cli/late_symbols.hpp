// Names stripped code as a recording is read, from debug files that are found by build id.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "common/process/symbols/module.hpp"
#include "format/model/sink.hpp"

namespace tailfin::cli {

// Gives the folder or the address as LateSymbols takes it. Throws what to type instead.
std::string CheckSymbolSource(const std::string& typed);

class LateSymbols {
 public:
  // A server is asked only for what no folder has.
  explicit LateSymbols(const std::vector<std::string>& sources);

  // Null if no source has it.
  const symbols::Module* Find(const model::NativeModule& module);
  // Says, once for each, which modules still have frames without a name.
  void TellOfMissing();
  void NoteNameless(const model::NativeModule& module);

 private:
  std::optional<std::string> FindInFolders(const std::string& build_id);
  std::optional<std::string> Fetch(const std::string& build_id);

  std::vector<std::string> folders_;
  std::string servers_;
  // The best file for each build id, with its rank. The folders are searched only if need be.
  std::optional<std::map<std::string, std::pair<int, std::string>>> index_;
  std::map<std::string, std::unique_ptr<symbols::Module>> modules_;
  std::map<std::string, bool> missing_;  // By file name: whether the user has been told.
};

class LateNamer final : public model::Sink {
 public:
  LateNamer(LateSymbols& symbols, model::Sink& next) : symbols_(symbols), next_(next) {}

  bool TakeTotals(const model::Chunk& chunk, const model::Totals& totals) override {
    return next_.TakeTotals(chunk, totals);
  }
  void BeginChunk(const model::Chunk& chunk) override;
  void Write(const model::Chunk& /*chunk*/, const model::Batch& batch) override {
    next_.Write(chunk_, batch);
  }
  void EndChunk(const model::Chunk& /*chunk*/) override { next_.EndChunk(chunk_); }

 private:
  LateSymbols& symbols_;
  model::Sink& next_;
  model::Chunk chunk_;
};

}  // namespace tailfin::cli
