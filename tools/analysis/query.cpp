#include "tools/analysis/query.hpp"

#include <fmt/format.h>

#include <array>

#include "common/base/text.hpp"
#include "common/settings/units.hpp"
#include "format/export/cells.hpp"

namespace tailfin::analysis {
namespace {

using model::FieldKind;

constexpr std::array kFixedTables{"event_types", "processes", "labels", "stacks", "frames"};
constexpr const char* kSchema = R"(
  BEGIN;
  CREATE TABLE event_types(name TEXT, table_name TEXT, events INTEGER);
  CREATE TABLE processes(pid INTEGER, name TEXT, host TEXT, id INTEGER PRIMARY KEY, program TEXT,
                         parent INTEGER, container TEXT, service TEXT);
  CREATE TABLE labels(process_id INTEGER, key TEXT, value TEXT);
  CREATE TABLE stacks(id INTEGER PRIMARY KEY, depth INTEGER, truncated INTEGER, top TEXT);
  CREATE TABLE frames(stack INTEGER, depth INTEGER, method TEXT, line INTEGER, kind TEXT,
                      PRIMARY KEY(stack, depth)) WITHOUT ROWID)";

constexpr std::array kCommonColumns{"time", "duration", "pid", "tid", "thread", "stack"};
// It follows the fields. A pid does not tell hosts apart, nor the programs of one process.
constexpr const char* kProcessColumn = "process_id";
constexpr const char* kCommonSchema =
    "time INTEGER, duration INTEGER, pid INTEGER, tid INTEGER, thread TEXT, stack INTEGER";

constexpr std::array kFrameKinds{"java", "interpreted", "compiled", "inlined", "native",
                                 "vm",   "kernel",      "python",   "go",      "javascript"};

bool IsReal(const model::Field& field) {
  return field.kind == FieldKind::kFloat || field.kind == FieldKind::kDouble;
}

bool IsInteger(const model::Field& field) {
  return field.kind <= FieldKind::kLong && field.kind != FieldKind::kChar;
}

// The type lets `WHERE status = '200'` work. Text is never taken for a number.
const char* SqlType(const model::Field& field) {
  if (IsReal(field)) return "REAL";
  return IsInteger(field) || field.kind == FieldKind::kStack ? "INTEGER" : "TEXT";
}

Cell FieldCell(const model::Field& field, uint64_t cell, const model::Constants& constants,
               const model::Strings& strings) {
  if (!IsReal(field) && !IsInteger(field)) {
    auto text = exports::CellText(field, cell, constants, strings);
    return text ? Cell(std::move(*text)) : Cell();
  }
  const auto number = exports::CellNumber(field, cell);
  if (!number) return {};
  const bool fits = IsInteger(field) && !(field.is_unsigned && cell > INT64_MAX);
  return fits ? Cell(static_cast<int64_t>(cell)) : Cell(*number);
}

}  // namespace

Query::Query(std::string sql) : sql_(std::move(sql)), names_(NamesIn(sql_)) {
  connection_.Execute(kSchema);
  for (const char* name : kFixedTables) table_names_.Take(name);
}

bool Query::IsNamed(const std::string& table) const { return names_.contains(Lowercase(table)); }

void Query::BeginChunk(const model::Chunk& chunk) {
  const model::Constants& constants = chunk.constants;
  model::Process process = chunk.process;
  process.stream = 0;
  process.settings.clear();
  std::vector<size_t>& known = processes_by_pid_[process.pid];
  const auto same =
      std::ranges::find_if(known, [&](size_t at) { return processes_[at] == process; });
  process_ = same != known.end() ? *same : known.emplace_back(processes_.size());
  if (process_ == processes_.size()) processes_.push_back(std::move(process));
  frame_ids_.assign(constants.frames.count() + 1, std::nullopt);
  stack_ids_.assign(constants.stacks.count() + 1, std::nullopt);
  inserts_.assign(1, "");
  for (model::Id type = 1; type <= constants.types.count(); ++type) {
    inserts_.push_back(Accommodate(constants.types[type], TableFor(constants.types[type])));
  }
}

Query::EventTable& Query::TableFor(const model::EventType& type) {
  const auto [entry, is_new] = tables_.try_emplace(type.name);
  EventTable& table = entry->second;
  if (is_new) {
    table.name = table_names_.Take(type.name);
    for (const char* name : kCommonColumns) table.column_names.Take(name);
    table.column_names.Take(kProcessColumn);
  }
  return table;
}

std::string Query::Accommodate(const model::EventType& type, EventTable& table) {
  const bool is_new = !std::exchange(table.exists, true);
  std::vector<std::string> additions;
  std::string columns = fmt::format("{}", fmt::join(kCommonColumns, ","));
  std::string parameters = "?,?,?,?,?,?";
  for (const model::Field& field : type.fields) {
    // A field whose type has changed gets a second column, or SQLite would convert its values.
    std::string& column = table.columns[fmt::format("{} {}", SqlType(field), field.name)];
    if (column.empty()) {
      column = QuoteName(table.column_names.Take(field.name));
      additions.push_back(column + ' ' + SqlType(field));
    }
    columns += ',' + column;
    parameters += ",?";
  }
  const std::string name = QuoteName(table.name);
  if (is_new) {
    additions.insert(additions.begin(), kCommonSchema);
    additions.emplace_back(fmt::format("{} INTEGER", kProcessColumn));
    connection_.Execute(fmt::format("CREATE TABLE {}({})", name, fmt::join(additions, ",")));
  } else {
    for (const std::string& column : additions) {
      connection_.Execute(fmt::format("ALTER TABLE {} ADD COLUMN {}", name, column));
    }
  }
  return fmt::format("INSERT INTO {}({},{}) VALUES({},?)", name, columns, kProcessColumn,
                     parameters);
}

void Query::Write(const model::Chunk& chunk, const model::Batch& batch) {
  for (const model::EventTable& events : batch.tables) {
    const model::EventType& type = chunk.constants.types[events.type];
    EventTable& table = TableFor(type);
    table.events += events.rows();
    // Stacks are numbered alike whichever tables a query names, so an id can be asked about later.
    for (size_t column = 0; column < events.columns.size(); ++column) {
      if (model::KindOfColumn(type, column) != FieldKind::kStack) continue;
      for (const uint64_t stack : events.columns[column]) {
        StackCell(chunk.constants, static_cast<model::Id>(stack));
      }
    }
    if (IsNamed(table.name)) Insert(chunk, batch, events, inserts_[events.type]);
  }
}

void Query::Insert(const model::Chunk& chunk, const model::Batch& batch,
                   const model::EventTable& events, const std::string& sql) {
  const model::Constants& constants = chunk.constants;
  const std::vector<model::Field>& fields = constants.types[events.type].fields;
  Statement insert(connection_, sql);
  Row cells(kCommonColumns.size() + fields.size() + 1);
  cells.back() = Whole(process_ + 1);
  cells[2] = int64_t{chunk.process.pid};
  for (size_t row = 0; row < events.rows(); ++row) {
    const model::Thread& thread = constants.threads[events.thread(row)];
    const bool has_thread = events.thread(row) != model::kNone;
    cells[0] = events.start(row);
    cells[1] = events.duration(row);
    cells[3] = has_thread ? Cell(static_cast<int64_t>(thread.os_id)) : Cell();
    cells[4] = has_thread ? Cell(thread.name()) : Cell();
    cells[5] = StackCell(constants, events.stack(row));
    for (size_t index = 0; index < fields.size(); ++index) {
      const uint64_t cell = events.field(index, row);
      cells[kCommonColumns.size() + index] =
          fields[index].kind == FieldKind::kStack
              ? StackCell(constants, static_cast<model::Id>(cell))
              : FieldCell(fields[index], cell, constants, batch.strings);
    }
    insert.Run(cells);
  }
}

Cell Query::StackCell(const model::Constants& constants, model::Id stack) {
  if (stack == model::kNone) return {};
  if (!stack_ids_[stack]) {
    std::vector<uint32_t> frames;
    for (const model::Id id : constants.stacks[stack].frames) {
      const model::Frame& frame = constants.frames[id];
      if (!frame_ids_[id]) {
        frame_ids_[id] =
            frames_.Add({methods_.Add(constants.FrameName(id)), frame.line, frame.kind});
      }
      frames.push_back(*frame_ids_[id]);
    }
    stack_ids_[stack] = stacks_.Add({std::move(frames), constants.stacks[stack].truncated});
  }
  return int64_t{*stack_ids_[stack]} + 1;
}

void Query::InsertStacks() {
  Statement insert_stack(connection_, "INSERT INTO stacks VALUES(?,?,?,?)");
  Statement insert_frame(connection_, "INSERT INTO frames VALUES(?,?,?,?,?)");
  const bool wants_frames = IsNamed("frames");
  for (uint32_t index = 0; index < stacks_.size(); ++index) {
    const auto& [frames, truncated] = stacks_[index];
    const int64_t id = int64_t{index} + 1;
    insert_stack.Run({id, Whole(frames.size()), int64_t{truncated},
                      frames.empty() ? Cell() : Cell(methods_[frames_[frames[0]].method])});
    for (size_t depth = 0; wants_frames && depth < frames.size(); ++depth) {
      const Frame& frame = frames_[frames[depth]];
      insert_frame.Run({id, Whole(depth), methods_[frame.method],
                        frame.line < 0 ? Cell() : Cell(int64_t{frame.line}),
                        kFrameKinds.at(static_cast<size_t>(frame.kind))});
    }
  }
}

void Query::InsertProcesses() {
  Statement insert_process(connection_, "INSERT INTO processes VALUES(?,?,?,?,?,?,?,?)");
  Statement insert_label(connection_, "INSERT INTO labels VALUES(?,?,?)");
  const auto or_null = [](const std::string& text) { return text.empty() ? Cell() : Cell(text); };
  int64_t id = 0;
  for (const model::Process& process : processes_) {
    insert_process.Run({int64_t{process.pid}, process.name, process.host, ++id,
                        process.program.empty() ? process.name : process.program,
                        process.parent != 0 ? Cell(int64_t{process.parent}) : Cell(),
                        or_null(process.container),
                        or_null(process.Attribute(settings::kServiceLabel))});
    for (const auto& [key, value] : process.labels) insert_label.Run({id, key, value});
  }
}

void Query::Finish() {
  if (IsNamed("stacks") || IsNamed("frames")) InsertStacks();
  Statement insert_type(connection_, "INSERT INTO event_types VALUES(?,?,?)");
  for (const auto& [type, table] : tables_)
    insert_type.Run({type, table.name, Whole(table.events)});
  InsertProcesses();
  connection_.Execute("COMMIT");
  connection_.AllowOnlyReading();
}

void Query::Run(TableStyle style, Output& output) {
  std::set<std::string> tables;
  for (const auto& [type, table] : tables_) tables.insert(Lowercase(table.name));
  try {
    Statement statement(connection_, QuoteDottedTables(sql_, tables));
    TablePrinter printer(statement.Columns(), style, output);
    for (Row row; statement.Next(row);) printer.Add(row);
    printer.Finish();
  } catch (const SqlError& error) {
    throw Error(Explain(error.what()), error.status());
  }
}

std::string Query::Explain(const std::string& message) const {
  constexpr std::string_view kNoTable = "no such table: ";
  if (message.starts_with(kNoTable)) {
    const std::string ending = '.' + Lowercase(message.substr(kNoTable.size()));
    for (const auto& [type, table] : tables_) {
      if (Lowercase(table.name).ends_with(ending)) {
        return fmt::format("{}; did you mean {}?", message, table.name);
      }
    }
    return message + "; 'SELECT * FROM event_types' lists what this recording has";
  }
  if (!message.starts_with("no such column: ")) return message;
  return message + "; text goes in 'single quotes', and 'PRAGMA table_info(TABLE)' lists columns";
}

}  // namespace tailfin::analysis
