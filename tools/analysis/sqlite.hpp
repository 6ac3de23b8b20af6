// The little of SQLite that queries need.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/error.hpp"
#include "tools/analysis/table.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace tailfin::analysis {

// SQLite's own message. The status is kUsage if the statement is at fault.
class SqlError : public Error {
 public:
  using Error::Error;
};

// A private database that stays in memory while it is small, and leaves no file behind.
class Connection {
 public:
  Connection();

  void Execute(const std::string& sql);
  // From now on a statement can read the tables and do nothing else.
  void AllowOnlyReading();

 private:
  friend class Statement;
  [[noreturn]] void Fail() const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

class Statement {
 public:
  // `sql` is exactly one statement.
  Statement(Connection& connection, const std::string& sql);

  // Runs a statement that gives no rows, with a cell for each parameter.
  void Run(const Row& parameters);

  std::vector<Column> Columns() const;
  // False after the last row. A blob comes as hexadecimal text.
  bool Next(Row& row);

 private:
  Connection& connection_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
};

}  // namespace tailfin::analysis
