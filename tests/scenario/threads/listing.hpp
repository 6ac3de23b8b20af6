// What `tailfin threads --json` has printed.
#pragma once

#include <map>

#include "tests/support/sandbox.hpp"

namespace tailfin::testing {

struct ListedThread {
  int64_t id = 0;
  bool is_virtual = false;
  std::string state;
  Words stack;
  Words places;  // Each is "method:line", or only the method if there is no line.
  bool is_truncated = false;
  std::string waiting_for;
  std::string owner;
};

struct Listing {
  static Listing Of(const Sandbox& sandbox, const Words& arguments);

  std::string time;
  std::map<std::string, ListedThread> threads;
  std::vector<Words> deadlocks;
};

// The rows of `tailfin view ... --json`. A number or a null is its JSON text.
using ViewRow = std::map<std::string, std::string>;
std::vector<ViewRow> ViewRows(const Sandbox& sandbox, const Words& arguments);

// Without that right the daemon cannot read waiting threads.
bool MayReadOtherProcesses();

}  // namespace tailfin::testing
