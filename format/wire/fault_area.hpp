// All that a passive agent shares with the daemon: room for the stacks of a few fatal signals.
//
// Forked children inherit the mapping, so a fork costs no system call of ours, and a child that has
// given up its user or its root can still leave its stack. A record therefore names its process.
//
//   free ---> claimed ---> in handler or fatal ---> free
//       agent        agent                   the agent, if the host's handler mends the fault;
//                                            the daemon, once the record's process has ended
//
// The daemon trusts nothing here: it copies, then validates.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "format/wire/layout.hpp"
#include "format/wire/records.hpp"

namespace tailfin::wire {

struct FaultRecord {
  enum State : uint32_t { kFree, kClaimed, kInHandler, kFatal };

  // The agent's store of the last two releases the other fields to the daemon's load.
  std::atomic<State> state;
  int32_t pid;  // Both ids are those of the process's own pid namespace.
  int32_t thread;
  int32_t signal;
  int32_t code;
  uint32_t depth;
  uint64_t address;
  int64_t time;  // Since 1970.
  uint64_t is_truncated;
  char thread_name[16];
  // Addresses in the process, leaf first. A caller's lies inside its call instruction.
  std::array<uint64_t, kMaxFrames> frames;
  AbortMessage abort_message;
};

// The other threads of the last process that has crashed. Each is a Thread and its addresses.
struct OtherThreads {
  struct Thread {
    int32_t id;
    uint16_t depth;
    char state;  // As in /proc.
    uint8_t is_truncated;
    char name[16];
  };

  // A process swaps its id in before it writes, and releases the bytes by storing `size`.
  std::atomic<int32_t> pid;
  std::atomic<uint32_t> size;
  std::array<char, 128 << 10> bytes;
};

inline constexpr std::string_view kThreadAtCrashEventName = "tailfin.ThreadAtCrash";

// In the words of a thread dump.
inline std::string_view NameOfState(char state) {
  return state == 'R' ? "RUNNABLE" : state == 'D' ? "UNINTERRUPTIBLE" : "WAITING";
}

struct FaultArea {
  uint64_t magic;
  uint32_t version;
  // The daemon sets it when the process that made the area is detached or has a seccomp filter
  // that the agent has not seen. Agents load it before they make a system call for a new thread.
  std::atomic<uint32_t> keeps_still;
  int64_t began;  // On the steady clock; it tells which program of its process made the area.
  char process_name[16];
  std::array<FaultRecord, 8> records;
  OtherThreads other_threads;
};
static_assert(sizeof(FaultRecord) == 64 + 8 * kMaxFrames + sizeof(AbortMessage));
static_assert(sizeof(FaultArea) == 48 + 8 * sizeof(FaultRecord) + (128 << 10));

// The name of the area's memfd, by which a daemon that starts later finds its processes in /proc.
// `home` is an absolute path.
inline std::string FaultAreaName(std::string_view home) {
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a.
  for (const unsigned char letter : home) hash = (hash ^ letter) * 0x100000001b3;
  return "tailfin-faults-" + std::to_string(hash);
}

}  // namespace tailfin::wire
