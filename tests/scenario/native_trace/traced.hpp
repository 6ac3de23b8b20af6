// What the tests of native tracing share.
#pragma once

#include <gmock/gmock.h>

#include <map>

#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {

// By function, with " threw CLASS" or " unfinished" where that holds.
using Counts = std::map<std::string, int64_t>;

inline Counts CountCalls(const Recording& recording) {
  EXPECT_EQ(recording.dropped, 0);
  Counts counts;
  for (const Event& call : recording.events) {
    if (call.type != "jdk.MethodTrace") continue;
    const std::string& thrown = call.fields.at("thrown");
    ++counts[call.fields.at("method") + (thrown.empty() ? "" : " threw " + thrown) +
             (call.fields.at("unfinished") == "1" ? " unfinished" : "")];
  }
  return counts;
}

inline Recording Dump(const Sandbox& sandbox, const Child& child) {
  sandbox.MustRun({"dump", child.pid_text(), "-o", sandbox.Path("dump.tfin")});
  return Recording::Load(sandbox.Path("dump.tfin"));
}

inline bool MayAttach() {
  return geteuid() == 0 ||
         ReadWholeFile("/proc/sys/kernel/yama/ptrace_scope").value_or("0").starts_with('0');
}

}  // namespace tailfin::testing
