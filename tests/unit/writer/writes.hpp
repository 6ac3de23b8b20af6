// One write of each kind that takes other steps than the rest.
#pragma once

#include <ostream>
#include <span>

#include "agent/core/writer.hpp"

namespace tailfin::testing {

struct Write {
  const char* name;
  const char* type;   // Of the one event that `run` commits, as a PoolEvent gives it.
  void (*prepare)();  // On a new stream.
  void (*run)();
};
inline std::ostream& operator<<(std::ostream& stream, const Write& write) {
  return stream << write.name;
}

std::span<const Write> AllWrites();

// "test.Tick" has one number, and "test.Note" a number and a string.
agent::EventType& TickType();
agent::EventType& NoteType();
bool Tick(uint64_t number, agent::Context context = agent::Context::kThread);
bool Note(uint64_t number, std::string_view text);
// "test.Stack" has no fields. Its stack has one frame at this address.
bool EmitStack(uint64_t address, bool is_truncated = false);
// Enters and leaves a traced method, by the fast paths where they allow it.
void TraceCall();

}  // namespace tailfin::testing
