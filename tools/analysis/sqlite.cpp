#include "tools/analysis/sqlite.hpp"

#include <fmt/format.h>
#include <sqlite3.h>

#include <span>

namespace tailfin::analysis {
namespace {

constexpr int kMaxTextBytes = 256 << 20;

int AuthorizeReading(void* /*context*/, int action, const char* first, const char* second,
                     const char* /*database*/, const char* /*trigger*/) {
  const auto is = [](const char* text, const char* name) {
    return sqlite3_stricmp(text, name) == 0;
  };
  switch (action) {
    case SQLITE_SELECT:
    case SQLITE_READ:
    case SQLITE_RECURSIVE:
      return SQLITE_OK;
    case SQLITE_FUNCTION:
      return is(second, "load_extension") || is(second, "fts3_tokenizer") ? SQLITE_DENY : SQLITE_OK;
    case SQLITE_PRAGMA:
      return is(first, "table_info") || is(first, "table_list") ? SQLITE_OK : SQLITE_DENY;
    case SQLITE_UPDATE:
      // SQLite asks this of itself when it sets up a function such as json_each, and writes
      // nothing.
      return is(first, "sqlite_master") ? SQLITE_OK : SQLITE_DENY;
    default:
      return SQLITE_DENY;
  }
}

Cell ReadCell(sqlite3_stmt* statement, int column) {
  const int type = sqlite3_column_type(statement, column);
  if (type == SQLITE_NULL) return {};
  if (type == SQLITE_INTEGER) return static_cast<int64_t>(sqlite3_column_int64(statement, column));
  if (type == SQLITE_FLOAT) return sqlite3_column_double(statement, column);
  const auto* data = static_cast<const unsigned char*>(sqlite3_column_blob(statement, column));
  const std::span bytes(data, sqlite3_column_bytes(statement, column));
  return type == SQLITE_BLOB ? fmt::format("{:02x}", fmt::join(bytes, ""))
                             : std::string(bytes.begin(), bytes.end());
}

}  // namespace

Connection::Connection() : handle_(nullptr, sqlite3_close) {
  sqlite3* handle = nullptr;
  const int result =
      sqlite3_open_v2("", &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  if (result != SQLITE_OK) Fail();
  // Otherwise a misspelt "column" is silently a string.
  sqlite3_db_config(handle, SQLITE_DBCONFIG_DQS_DML, 0, nullptr);
  sqlite3_limit(handle, SQLITE_LIMIT_LENGTH, kMaxTextBytes);
  Execute("PRAGMA journal_mode = OFF; PRAGMA cache_size = -65536");
}

void Connection::Execute(const std::string& sql) {
  if (sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) Fail();
}

void Connection::AllowOnlyReading() {
  Execute("PRAGMA query_only = ON");
  sqlite3_limit(handle_.get(), SQLITE_LIMIT_ATTACHED, 0);
  sqlite3_db_config(handle_.get(), SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
  sqlite3_set_authorizer(handle_.get(), AuthorizeReading, nullptr);
}

void Connection::Fail() const {
  const std::string message = sqlite3_errmsg(handle_.get());
  switch (sqlite3_errcode(handle_.get())) {
    case SQLITE_AUTH:
    case SQLITE_READONLY:
      throw SqlError("a query can only read the recording; use SELECT", ExitStatus::kUsage);
    case SQLITE_FULL:
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
      throw SqlError(message + "; set TMPDIR to a folder with room, or narrow --from and --to");
    case SQLITE_NOMEM:
      throw SqlError(message + "; narrow the query");
    default:
      throw SqlError(message, ExitStatus::kUsage);
  }
}

Statement::Statement(Connection& connection, const std::string& sql)
    : connection_(connection), handle_(nullptr, sqlite3_finalize) {
  for (const char* rest = sql.c_str(); *rest != '\0';) {
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v2(connection.handle_.get(), rest, -1, &statement, &rest) != SQLITE_OK) {
      connection.Fail();
    }
    if (statement == nullptr) continue;  // Only spaces, a comment or a semicolon.
    const bool is_second = handle_ != nullptr;
    handle_.reset(statement);
    if (is_second) throw SqlError("give one statement at a time", ExitStatus::kUsage);
  }
  if (!handle_)
    throw SqlError("the query is empty; try 'SELECT * FROM event_types'", ExitStatus::kUsage);
}

void Statement::Run(const Row& parameters) {
  sqlite3_stmt* const statement = handle_.get();
  int index = 0;
  for (const Cell& cell : parameters) {
    ++index;
    if (const auto* whole = std::get_if<int64_t>(&cell)) {
      sqlite3_bind_int64(statement, index, *whole);
    } else if (const auto* real = std::get_if<double>(&cell)) {
      sqlite3_bind_double(statement, index, *real);
    } else if (const auto* text = std::get_if<std::string>(&cell)) {
      sqlite3_bind_text64(statement, index, text->data(), text->size(), SQLITE_STATIC, SQLITE_UTF8);
    } else {
      sqlite3_bind_null(statement, index);
    }
  }
  if (sqlite3_step(statement) != SQLITE_DONE) connection_.Fail();
  sqlite3_reset(statement);
}

std::vector<Column> Statement::Columns() const {
  std::vector<Column> columns(sqlite3_column_count(handle_.get()));
  int index = 0;
  for (Column& column : columns) column.name = sqlite3_column_name(handle_.get(), index++);
  return columns;
}

bool Statement::Next(Row& row) {
  const int result = sqlite3_step(handle_.get());
  if (result == SQLITE_DONE) return false;
  if (result != SQLITE_ROW) connection_.Fail();
  row.resize(sqlite3_column_count(handle_.get()));
  int index = 0;
  for (Cell& cell : row) cell = ReadCell(handle_.get(), index++);
  return true;
}

}  // namespace tailfin::analysis
