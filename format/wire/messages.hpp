// What an agent and the daemon say to each other on their socket (link.hpp).
//
// On the socket a message is text: a word and, after a space, its argument. Agents and daemons of
// different versions meet, so a word never changes its meaning, and an unknown word is ignored.
// The texts in a decoded message point into the bytes that it was decoded from.
#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "common/settings/words.hpp"

namespace tailfin::wire {

// In the messages below, a `status` is one line with the settings, and then a line for each notice.
namespace from_agent {

// The first message, with the shared memory as a descriptor. Nobody waits for a reply. An agent
// without the link thread then hangs up, and speaks only through that memory.
struct Hello {
  std::string_view status;
};
// The only message of a passive agent, with its FaultArea as a descriptor.
struct PassiveHello {
  bool is_launched = false;  // By the loader, as the program began; otherwise by an attach.
  std::string_view status;
};
// Each Set, Resume or Detach gets one of these two. Refused also takes the place of Hello.
struct Done {
  std::string_view status;
};
struct Refused {
  std::string_view reason;
};
// With one end of a stream socket, on which a PlanRequest follows (patch_plan.hpp).
struct WantsPlan {};
// The patterns of --trace go to a JVM, so it is no error if no native function matches them.
struct TracesJava {};
// The JVM's own recorder runs for --jdk-events. Both times are nanoseconds since 1970.
struct JdkEventsStarted {
  int64_t since = 0;
  int64_t gc_since = 0;
};
struct JdkEventsStopped {};
// A part of the answer to WalkWaiting; see waiting_stacks.hpp.
struct WaitingStacks {
  std::string_view bytes;
};
// The answer to FindHolders, once the events are in shared memory.
struct HoldersFound {};

using Message =
    std::variant<std::monostate, Hello, PassiveHello, Done, Refused, WantsPlan, TracesJava,
                 JdkEventsStarted, JdkEventsStopped, WaitingStacks, HoldersFound>;

}  // namespace from_agent

namespace from_daemon {

struct Set {
  std::string_view options;
};
// Like Set, and a detached agent records again.
struct Resume {
  std::string_view options;
};
struct Detach {};
// These two ask a JVM to record its Java stacks, or its objects by class.
struct ListThreads {
  int64_t os_id = 0;  // 0 means every thread.
};
struct ListHeap {};
// Asks a JVM to record the paths that hold most of its heap.
struct FindHolders {};
// Asks a JVM for the Java frames of threads that wait, where the daemon may not read its memory.
struct WalkWaiting {
  std::string_view numbers;  // That of the request, and the threads' OS ids, with spaces between.
};
// The daemon has opened the file that the JVM's own recorder writes.
struct JdkEventsOpened {};

using Message = std::variant<std::monostate, Set, Resume, Detach, ListThreads, ListHeap,
                             FindHolders, WalkWaiting, JdkEventsOpened>;

}  // namespace from_daemon

namespace detail {

inline std::string Join(std::string_view word, std::string_view argument) {
  return std::string(word).append(" ").append(argument);
}

// 0 unless the text begins with a number.
inline int64_t LeadingNumber(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

}  // namespace detail

namespace from_agent {

inline std::string Encode(Hello hello) { return detail::Join("hello", hello.status); }
inline std::string Encode(PassiveHello hello) {
  return detail::Join(hello.is_launched ? "passive launched" : "passive attached", hello.status);
}
inline std::string Encode(Done done) { return detail::Join("ok", done.status); }
inline std::string Encode(Refused refused) { return detail::Join("error", refused.reason); }
inline std::string Encode(WantsPlan /*message*/) { return "plan"; }
inline std::string Encode(TracesJava /*message*/) { return "traces-java"; }
inline std::string Encode(JdkEventsStarted started) {
  return detail::Join(detail::Join("jdk-events", std::to_string(started.since)),
                      std::to_string(started.gc_since));
}
inline std::string Encode(JdkEventsStopped /*message*/) { return "jdk-events"; }
inline std::string Encode(WaitingStacks stacks) { return detail::Join("waiting", stacks.bytes); }
inline std::string Encode(HoldersFound /*message*/) { return "holders-found"; }

// Gives std::monostate for a message that this version does not know.
inline Message Decode(std::string_view text) {
  const auto [word, argument] = SplitAt(' ', text);
  const auto [first, rest] = SplitAt(' ', argument);
  if (word == "hello") return Hello{argument};
  if (word == "passive") return PassiveHello{first == "launched", rest};
  if (word == "ok") return Done{argument};
  if (word == "error") return Refused{argument};
  if (word == "plan") return WantsPlan{};
  if (word == "traces-java") return TracesJava{};
  if (word == "waiting") return WaitingStacks{argument};
  if (word == "holders-found") return HoldersFound{};
  if (word != "jdk-events") return {};
  const int64_t since = detail::LeadingNumber(first);
  if (since <= 0) return JdkEventsStopped{};
  return JdkEventsStarted{since, detail::LeadingNumber(rest)};
}

}  // namespace from_agent

namespace from_daemon {

inline std::string Encode(Set set) { return detail::Join("set", set.options); }
inline std::string Encode(Resume resume) { return detail::Join("resume", resume.options); }
inline std::string Encode(Detach /*message*/) { return "detach"; }
inline std::string Encode(ListThreads list) {
  return detail::Join("list-threads", std::to_string(list.os_id));
}
inline std::string Encode(ListHeap /*message*/) { return "list-heap"; }
inline std::string Encode(FindHolders /*message*/) { return "find-holders"; }
inline std::string Encode(WalkWaiting walk) { return detail::Join("walk-waiting", walk.numbers); }
inline std::string Encode(JdkEventsOpened /*message*/) { return "jdk-events-open"; }

// Gives std::monostate for a message that this version does not know.
inline Message Decode(std::string_view text) {
  const auto [word, argument] = SplitAt(' ', text);
  if (word == "set") return Set{argument};
  if (word == "resume") return Resume{argument};
  if (word == "detach") return Detach{};
  if (word == "list-threads") return ListThreads{detail::LeadingNumber(argument)};
  if (word == "list-heap") return ListHeap{};
  if (word == "find-holders") return FindHolders{};
  if (word == "walk-waiting") return WalkWaiting{argument};
  if (word == "jdk-events-open") return JdkEventsOpened{};
  return {};
}

}  // namespace from_daemon

}  // namespace tailfin::wire
