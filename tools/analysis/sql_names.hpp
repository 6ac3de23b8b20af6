// The names of tables and columns in SQL text.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace tailfin::analysis {

// Any text as one identifier.
std::string QuoteName(std::string_view name);

// Hands out names that SQLite tells apart: it ignores letter case, and keeps "sqlite_" for itself.
class UniqueNames {
 public:
  std::string Take(std::string_view wanted);

 private:
  std::set<std::string> taken_;
};

// Every word, dotted word and quoted text in `sql`, in lower case. A statement can read no table
// that is not among them.
std::set<std::string> NamesIn(std::string_view sql);

// Puts in quotes each bare dotted word that is in `tables`, which are in lower case. SQLite would
// take the `jdk` of `jdk.ThreadPark` for a database.
std::string QuoteDottedTables(std::string_view sql, const std::set<std::string>& tables);

}  // namespace tailfin::analysis
