// The agent's half of triggers: the conditions that a thread meets in its own code, and the actions
// that only that thread can take in time. The daemon does the rest when it sees the announcement.
#pragma once

#include "agent/core/calls.hpp"

namespace tailfin::agent {

// The link thread calls it before methods and event types get their bits.
void ArmTriggers(Stream& stream, const settings::Settings& settings);
// These give a bit for each armed trigger that watches the method or the event type.
uint32_t TriggersOf(const settings::Spellings& method);
uint32_t TriggersOfEvent(std::string_view type_name);
// Whether one of these is to record the stack of a call that throws.
bool WantsStackOfThrow(uint32_t triggers);
// Whether none of these needs more of a call than that it is counted.
bool OnlyCountCalls(uint32_t triggers);
// Gives those whose count this call completes.
uint32_t CountCall(Stream& stream, uint32_t triggers);

// The write, the thread and the stack in which a condition was met.
struct Scene {
  Writer& writer;
  CallStack& calls;
  Caller caller = {};
  wire::TraceId stack = 0;  // If it has been taken already.
};

// Fires the triggers that CountCall gave.
void MeetCounts(uint32_t triggers, const Scene& scene);
// Each tests the triggers whose bits are given. The first gives those that wait for the exit.
uint32_t TestEntry(uint32_t triggers, const Scene& scene);
void TestExit(uint32_t triggers, const Scene& scene, wire::OpenCall& call, wire::Ticks duration,
              bool has_thrown);
void TestEvent(uint32_t triggers, const Scene& scene);
// For a figure of the collector's. Call it outside a write.
void TestFigure(settings::Condition condition, double figure);

}  // namespace tailfin::agent
