#include "tools/analysis/sql_names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "common/base/text.hpp"
#include "common/settings/units.hpp"

namespace tailfin::analysis {
namespace {

constexpr std::string_view kOpeningQuotes = "\"'`[";

bool IsInWord(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || c == '.' ||
         (c & 0x80) != 0;
}

// Takes a comment, a quoted text, a dotted word or else one character off the front.
std::string_view TakeToken(std::string_view& sql) {
  const auto through = [&](std::string_view closing, size_t from) {
    const size_t at = sql.find(closing, from);
    return at == std::string_view::npos ? sql.size() : at + closing.size();
  };
  size_t size = 1;
  if (sql.starts_with("--")) {
    size = through("\n", 2);
  } else if (sql.starts_with("/*")) {
    size = through("*/", 2);
  } else if (sql[0] == '[') {
    size = through("]", 1);
  } else if (kOpeningQuotes.find(sql[0]) != std::string_view::npos) {
    // A doubled quote stands for itself.
    for (size = 0; size < sql.size() && sql[size] == sql[0];) {
      size = through(sql.substr(0, 1), size + 1);
    }
  } else if (IsInWord(sql[0])) {
    size = std::find_if_not(sql.begin(), sql.end(), IsInWord) - sql.begin();
  }
  const std::string_view token = sql.substr(0, size);
  sql.remove_prefix(size);
  return token;
}

std::string Unquoted(std::string_view token) {
  std::string name;
  for (size_t at = 1; at + 1 < token.size(); ++at) {
    name += token[at];
    if (token[at] == token[0] && token[0] != '[') ++at;
  }
  return name;
}

}  // namespace

std::string QuoteName(std::string_view name) {
  std::string quoted = "\"";
  for (const char c : name) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string UniqueNames::Take(std::string_view wanted) {
  // What cannot be typed in a query could never be asked for.
  std::string stem = Printable(wanted);
  if (stem.empty() || Lowercase(stem).starts_with("sqlite_")) stem.insert(stem.begin(), '_');
  std::string name = stem;
  for (int copy = 2; !taken_.insert(Lowercase(name)).second; ++copy) {
    name = fmt::format("{}_{}", stem, copy);
  }
  return name;
}

std::set<std::string> NamesIn(std::string_view sql) {
  std::set<std::string> names;
  while (!sql.empty()) {
    const std::string token = Lowercase(TakeToken(sql));
    const bool is_quoted = kOpeningQuotes.find(token[0]) != std::string_view::npos;
    names.insert(is_quoted ? Unquoted(token) : token);
    if (!is_quoted) names.insert(token.substr(token.find('.') + 1));  // As in main.frames.
  }
  return names;
}

std::string QuoteDottedTables(std::string_view sql, const std::set<std::string>& tables) {
  std::string rewritten;
  while (!sql.empty()) {
    const std::string_view token = TakeToken(sql);
    const auto is_table = [&](std::string_view word) {
      return IsInWord(token[0]) && word.find('.') != std::string_view::npos &&
             tables.contains(Lowercase(word));
    };
    const std::string_view before_column = token.substr(0, token.rfind('.'));
    const size_t size = is_table(token)           ? token.size()
                        : is_table(before_column) ? before_column.size()
                                                  : 0;
    if (size > 0) rewritten += QuoteName(token.substr(0, size));
    rewritten += token.substr(size);
  }
  return rewritten;
}

}  // namespace tailfin::analysis
