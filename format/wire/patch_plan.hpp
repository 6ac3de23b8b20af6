// What an agent asks the daemon about the native functions to trace, and the answer.
//
// The agent sends WantsPlan (messages.hpp) with one end of a stream socket. On that socket it sends
// a PlanRequest, and the daemon answers with a Plan.
//
// A patch changes bytes of one instruction only. Where that is shorter than a jump, the bytes that
// follow stay as they are and double as the rest of the jump's distance. So a thread can be
// anywhere, and none has to be stopped.
#pragma once

#include <sys/socket.h>
#include <sys/time.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "common/settings/units.hpp"
#include "format/wire/link.hpp"

namespace tailfin::wire {

inline constexpr size_t kMaxTracedFunctions = 50'000;

// One item of a pattern, as in "!libx.so:ns::name".
struct FunctionGlob {
  std::string_view text;     // Without the `!`.
  std::string_view library;  // Empty for any.
  std::string_view name;
  bool excludes = false;
};

inline std::vector<FunctionGlob> SplitFunctionPattern(std::string_view pattern) {
  std::vector<FunctionGlob> globs;
  for (; !pattern.empty(); pattern = SplitAt(',', pattern).second) {
    FunctionGlob glob;
    glob.text = Trim(SplitAt(',', pattern).first);
    glob.excludes = glob.text.starts_with('!');
    glob.name = glob.text = Trim(glob.text.substr(glob.excludes));
    const size_t colon = glob.text.find_first_of(":[");
    if (colon != std::string_view::npos && glob.text[colon] == ':' &&
        glob.text.substr(colon, 2) != "::") {
      glob.library = glob.text.substr(0, colon);
      glob.name = glob.text.substr(colon + 1);
    }
    if (!glob.text.empty()) globs.push_back(glob);
  }
  if (std::ranges::all_of(globs, &FunctionGlob::excludes)) globs.push_back({"*", "", "*"});
  return globs;
}

struct LoadedModule {
  uint64_t bias = 0;
  uint64_t code_address = 0;  // Of its first executable segment, in the process.
  std::string path;
  std::string build_id;  // In hexadecimal.

  auto operator<=>(const LoadedModule&) const = default;
  void Fields(auto& visit) { visit(bias, code_address, path, build_id); }
};

struct PlanRequest {
  std::vector<std::string> patterns;
  uint32_t wants_signatures = 0;
  // Then only items that name a library count, since the rest are meant for Java.
  uint32_t is_jvm = 0;
  uint32_t has_all_modules = 0;  // Or else only those that have come since the last request.
  std::vector<LoadedModule> modules;

  void Fields(auto& visit) { visit(patterns, wants_signatures, is_jvm, has_all_modules, modules); }
};

// An instruction that a jump may replace. Those before it only grow the stack, or copy into
// registers that they have saved there.
struct PatchPlace {
  uint32_t offset = 0;     // From the start of the function.
  uint32_t free_size = 0;  // How many bytes may change.
  uint32_t pushed = 0;     // How many bytes the function has put on the stack by then.
  // Does what the function does up to the end of that instruction, and jumps to the rest. It is
  // assembled as if it lay at the start of the function.
  std::string resumption;
  std::vector<uint32_t> distances;  // The offsets of the 32-bit distances in `resumption`.
  std::string restoration;          // Code that loads those registers from the stack again.

  void Fields(auto& visit) { visit(offset, free_size, pushed, resumption, distances, restoration); }
};

enum class ProbeRole : uint32_t {
  kTrace,
  kLoader,    // The loader calls it when the list of modules changes.
  kLongJump,  // Its caller leaves open calls behind.
};

struct FunctionPlan {
  uint32_t module = 0;   // An index into PlanRequest::modules.
  uint64_t address = 0;  // In the module.
  ProbeRole role = ProbeRole::kTrace;
  std::string name;
  std::string head;                // Its first bytes. No other patch changes them.
  std::vector<PatchPlace> places;  // Best first.
  // From debug data, a letter for the result and then one for each argument; see ValueKind.
  std::string signature;

  void Fields(auto& visit) { visit(module, address, role, name, head, places, signature); }
};

// How to show a value. Digits are the sizes of unsigned integers, and 'a' to 'h' of signed ones.
enum ValueKind : char {
  kNoValue = '-',  // void, or not in an integer register
  kPointerValue = 'p',
  kBoolValue = '?',
  kUnknownValue = 'x',
};

struct Refusal {
  std::string name;
  std::string reason;  // Follows "it", as in "is too short".

  void Fields(auto& visit) { visit(name, reason); }
};

// What became of one item of a pattern.
struct ItemOutcome {
  std::string item;
  std::string error;  // Empty if it has matched.

  void Fields(auto& visit) { visit(item, error); }
};

struct Plan {
  std::vector<FunctionPlan> functions;
  std::vector<Refusal> refusals;
  std::vector<ItemOutcome> outcomes;
  std::vector<std::string> notices;

  void Fields(auto& visit) { visit(functions, refusals, outcomes, notices); }
};

namespace detail {

struct FieldWriter {
  std::string bytes;

  void operator()(auto&... fields) { (Put(fields), ...); }
  template <class T>
  void Put(T& field) {
    if constexpr (std::is_scalar_v<T>) {
      bytes.append(reinterpret_cast<const char*>(&field), sizeof field);
    } else if constexpr (requires { field.size(); }) {
      auto size = static_cast<uint32_t>(field.size());
      Put(size);
      for (auto& element : field) Put(element);
    } else {
      field.Fields(*this);
    }
  }
};

struct FieldReader {
  std::string_view bytes;
  bool is_short = false;

  void operator()(auto&... fields) { (Take(fields), ...); }
  template <class T>
  void Take(T& field) {
    if constexpr (std::is_scalar_v<T>) {
      is_short = is_short || bytes.size() < sizeof field;
      if (is_short) return;
      memcpy(&field, bytes.data(), sizeof field);
      bytes.remove_prefix(sizeof field);
    } else if constexpr (requires { field.size(); }) {
      uint32_t size = 0;
      for (Take(size); size > 0 && !is_short; --size) {
        field.push_back({});
        Take(field.back());
      }
    } else {
      field.Fields(*this);
    }
  }
};

}  // namespace detail

// Makes each transfer give up after a silence.
inline void SetPatience(int socket, time_t seconds) {
  const timeval timeout{seconds, 0};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(socket, SOL_SOCKET, option, &timeout, sizeof timeout);
  }
}

// Sends one structure, and then nothing more.
bool SendWhole(int socket, auto& message) {
  detail::FieldWriter writer;
  writer.Put(message);
  for (std::string_view rest = writer.bytes; !rest.empty();) {
    const ssize_t sent = send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) rest.remove_prefix(sent);
  }
  return shutdown(socket, SHUT_WR) == 0;
}

bool ReceiveWhole(int socket, size_t max_size, auto& message) {
  std::string bytes;
  char part[4096];
  for (ssize_t size = 0; (size = recv(socket, part, sizeof part, 0)) != 0;) {
    if ((size < 0 && errno != EINTR) || bytes.size() > max_size) return false;
    if (size > 0) bytes.append(part, size);
  }
  detail::FieldReader reader{bytes};
  reader.Take(message);
  return !reader.is_short;
}

}  // namespace tailfin::wire
