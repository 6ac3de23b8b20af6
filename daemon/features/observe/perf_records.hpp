// What the daemon asks of perf events, and the one parser of what they answer.
#pragma once

#include <linux/perf_event.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/process/symbols/process_memory.hpp"
#include "common/walk/native/unwind.hpp"

namespace tailfin::perf {

// A thread as an event has found it.
struct Sample {
  bool is_in_kernel = false;
  bool is_32_bit = false;
  std::optional<walk::Registers> registers;  // Those of user mode.
  walk::InterpreterRegisters interpreter;
  std::string stack;                   // From the stack pointer up.
  std::vector<uint64_t> chain;         // The kernel's walk by frame pointers.
  std::vector<uint64_t> kernel_chain;  // Of its own frames, if the event asks for those.
};

struct Record {
  enum class Kind : uint8_t {
    kOther,
    kSample,
    kFork,
    kExec,
    kRename,
    kMapping,
    kExit,
    kCount,
    kLost
  };

  Kind kind = Kind::kOther;
  int64_t time = 0;    // On the steady clock.
  uint64_t event = 0;  // An inherited event has the id of the one that was opened.
  pid_t pid = 0;
  pid_t thread = 0;
  pid_t parent = 0;  // These two are a fork's, which may have made a thread or a process.
  pid_t parent_thread = 0;
  uint64_t count = 0;  // Of lost records, or of an inherited event whose thread has ended.
  std::string name;
  symbols::Mapping mapping;
  Sample sample;
};

// For an event that reports nothing. Events can share a ring only if they share its clock.
perf_event_attr QuietAttributes();
// For one that reports forks, execs, renames, executable mappings and exits.
perf_event_attr ChangeAttributes();
perf_event_attr SampleAttributes(uint32_t type, uint64_t config, uint64_t period,
                                 uint32_t stack_bytes);

// For the records of events with those attributes.
int64_t TimeOfRecord(const perf_event_header& header, std::string_view body);
Record ParseRecord(const perf_event_header& header, std::string_view body);

}  // namespace tailfin::perf
