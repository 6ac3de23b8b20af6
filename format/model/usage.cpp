#include "format/model/usage.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/text.hpp"

namespace tailfin::model {
namespace {

// An artifact that the producer gave no id cannot be told from its twin.
template <class T>
size_t CountRepeats(const Table<T>& table) {
  std::vector<uint64_t> ids;
  for (Id id = 1; id <= table.count(); ++id) {
    if (table[id].trace_id != 0) ids.push_back(table[id].trace_id);
  }
  std::sort(ids.begin(), ids.end());
  return ids.end() - std::unique(ids.begin(), ids.end());
}

}  // namespace

std::vector<std::string> UsageCheck::Faults() {
  copier_.CopySymbols();
  std::vector<std::string> faults;
  const auto check = [&]<class T>(Table<T> Constants::*table, std::string_view noun) {
    if (const Id unused = (constants_.*table).count() - (used_.*table).count(); unused != 0) {
      faults.push_back(
          fmt::format("the chunk defines {} that no event uses", Counted(unused, noun)));
    }
    // A thread is defined anew when it changes its name.
    if constexpr (requires { T().trace_id; } && !std::is_same_v<T, Thread>) {
      if (const size_t repeats = CountRepeats(constants_.*table); repeats != 0) {
        faults.push_back(fmt::format("the chunk defines {} twice", Counted(repeats, noun)));
      }
    }
  };
  check(&Constants::types, "event type");
  check(&Constants::threads, "thread");
  check(&Constants::class_loaders, "class loader");
  check(&Constants::modules, "module");
  check(&Constants::packages, "package");
  check(&Constants::classes, "class");
  check(&Constants::native_modules, "native module");
  check(&Constants::methods, "method");
  check(&Constants::frames, "frame");
  check(&Constants::stacks, "stack");
  check(&Constants::symbols, "symbol");
  check(&Constants::declarations, "declaration");
  check(&Constants::values, "value");

  std::vector<std::pair<uint64_t, std::string>> threads;
  for (Id id = 1; id <= constants_.threads.count(); ++id) {
    const Thread& thread = constants_.threads[id];
    if (thread.trace_id == 0) continue;
    threads.emplace_back(thread.trace_id, fmt::format("{} {} {} {}", thread.os_id, thread.java_id,
                                                      thread.os_name, thread.java_name));
  }
  std::sort(threads.begin(), threads.end());
  if (const size_t repeats = threads.end() - std::unique(threads.begin(), threads.end())) {
    faults.push_back(fmt::format("the chunk defines {} twice", Counted(repeats, "thread")));
  }
  return faults;
}

}  // namespace tailfin::model
