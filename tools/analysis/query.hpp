// A recording as an SQLite database, for one query. docs/analysis.md lists the tables.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "format/model/sink.hpp"
#include "tools/analysis/interner.hpp"
#include "tools/analysis/sql_names.hpp"
#include "tools/analysis/sqlite.hpp"

namespace tailfin::analysis {

// Every table exists, but only those that the query names are filled.
class Query final : public model::Sink {
 public:
  explicit Query(std::string sql);

  void BeginChunk(const model::Chunk& chunk) override;
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;
  void Finish() override;

  // After Finish.
  void Run(TableStyle style, Output& output);

 private:
  // Types of one name share a table, which has the fields of them all.
  struct EventTable {
    std::string name;
    UniqueNames column_names = {};
    std::map<std::string, std::string> columns = {};  // By a field's SQL type and name.
    uint64_t events = 0;
    bool exists = false;
  };
  struct Frame {
    uint32_t method;
    int32_t line;
    model::FrameKind kind;
    auto operator<=>(const Frame&) const = default;
  };

  bool IsNamed(const std::string& table) const;
  EventTable& TableFor(const model::EventType& type);
  // Adds the columns that the table lacks, and gives a statement that inserts one event.
  std::string Accommodate(const model::EventType& type, EventTable& table);
  void Insert(const model::Chunk& chunk, const model::Batch& batch, const model::EventTable& events,
              const std::string& sql);
  Cell StackCell(const model::Constants& constants, model::Id stack);
  void InsertStacks();
  void InsertProcesses();
  std::string Explain(const std::string& message) const;

  std::string sql_;
  std::set<std::string> names_;
  Connection connection_;
  UniqueNames table_names_;
  std::map<std::string, EventTable> tables_;  // By type.
  std::vector<model::Process> processes_;
  std::map<uint32_t, std::vector<size_t>> processes_by_pid_;
  size_t process_ = 0;  // Of the chunk at hand.
  Interner<std::string> methods_;
  Interner<Frame> frames_;
  Interner<std::pair<std::vector<uint32_t>, bool>> stacks_;  // Frames, and whether truncated.
  // By the chunk's ids.
  std::vector<std::string> inserts_;
  std::vector<std::optional<uint32_t>> frame_ids_, stack_ids_;
};

}  // namespace tailfin::analysis
