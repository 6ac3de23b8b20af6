// One thing that `explain` has to say about a recording.
#pragma once

#include <string>
#include <vector>

#include "format/model/time.hpp"
#include "tools/analysis/table.hpp"

namespace tailfin::explain {

// Recorded text in a sentence. It is marked, so that Markdown can keep it from being markup.
std::string Name(std::string_view recorded);
inline constexpr char kNameBegins = '\x01', kNameEnds = '\x02';

std::string Time(double nanoseconds);
std::string Size(double bytes);
std::string Percent(double fraction);

// What shows more. It gives both the next command and the view of the report.
struct Proof {
  std::string command;       // Without `tailfin` and the file, as in "view waits".
  std::string measure = {};  // Whose stacks show it.
  std::string method = {};
  bool is_narrow = false;  // The finding is of a small part of the recording's time.
};

struct Finding {
  std::string kind;
  bool is_problem = false;
  std::string summary = {};
  std::vector<std::string> methods = {};  // The user's own comes first.
  model::TimeRange when = model::TimeRange::Empty();
  double cost = 0;  // In nanoseconds of threads' time.
  std::vector<std::pair<std::string, analysis::Cell>> evidence = {};
  Proof proof = {};
  bool is_fatal = false;  // The process died of it, or will never go on.
  // The kinds that it can cause in the same program. It is ranked before those.
  std::vector<std::string> causes = {};

  // The rest is filled in for the rule.
  size_t program = 0;
  uint32_t pid = 0;  // 0 if it is of several processes.
};

}  // namespace tailfin::explain
