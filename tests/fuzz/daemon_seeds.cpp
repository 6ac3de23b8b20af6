// Writes the fuzzers' first inputs into the folders memory and control of the folder named.
#include "format/wire/live_objects.hpp"
#include "format/wire/profile.hpp"
#include "proto/control.pb.h"
#include "tests/fuzz/steps.hpp"
#include "tests/programs/rogue/fake_agent.hpp"

namespace tailfin::testing {
namespace {

using enum wire::Artifact;

template <class T>
Step Poke(char area, uint16_t offset, const T& value) {
  return {area, BytesOf(offset) + BytesOf(value)};
}

// One of each artifact, and an event and a call that name them.
std::string Records() {
  using wire::FieldKind;
  const auto shape = [](FieldKind kind) { return wire::FieldShape(kind, wire::Unit::kNone); };
  const std::string frames = BytesOf(wire::Frame::OfAddress(1, 0x1000)) +
                             BytesOf(wire::Frame::OfMethod(1, 7, 3, wire::FrameKind::kCompiled));
  return DefinitionRecord(kThread, 1, {41, 1, 0}, {"main", "main"}) +
         DefinitionRecord(kClassLoader, 1, {}, {"app", "Loader"}) +
         DefinitionRecord(kModule, 1, {1}, {"shop"}) +
         DefinitionRecord(kPackage, 1, {1}, {"com/acme"}) +
         DefinitionRecord(kClass, 1, {1, 1, 1, 0}, {"com/acme/Svc"}) +
         DefinitionRecord(kMethod, 1, {1, 1, 0}, {"handle", "()V"}) +
         DefinitionRecord(kMethod, wire::TracedId(1), {1, 1, 0}, {"traced", "(I)I"}) +
         DefinitionRecord(kNativeModule, 1, {}, {"libx.so", "id"}) +
         DefinitionRecord(kStack, 1, {0}, {frames}) +
         DefinitionRecord(kString, wire::kStringIdBit | 1, {}, {"text"}) +
         DefinitionRecord(kEventType, wire::kFirstTypeId,
                          {wire::kHasDuration | wire::kHasStack, shape(FieldKind::kString),
                           shape(FieldKind::kClass), shape(FieldKind::kDouble)},
                          {"app.Event", "Event", "text", "class", "real", "real", "Label", "x"}) +
         Record(wire::kFirstTypeId, {1, 2, 1, 3, 1, 0}, "abc") +
         Record(wire::kFirstTypeId | wire::kWithThread,
                {3, 4, 1, wire::kStringIdBit | 1, 1, 0, 1}) +
         Record(wire::kCallRecordId, {5, 6, 1}) +
         Record(wire::kCallRecordId, {5, 6, 1 | uint64_t{8} << 32, 1, 1, 0, 0, 0, 0});
}

std::vector<Step> MemorySeed() {
  using wire::ThreadSlot;
  constexpr size_t kObject = offsetof(wire::LiveTable, entries);
  constexpr size_t kCell = offsetof(wire::ProfileArea, cells) + sizeof(wire::ProfileCell);
  return {{'B', Records()},
          Poke('h', offsetof(wire::Header, slots_used), 1),
          Poke('h', offsetof(wire::Header, losses), 5),
          Poke('h', offsetof(wire::Header, fault), std::array{2, 11}),
          Poke('s', offsetof(ThreadSlot, depth),
               std::array<uint32_t, 4>{1, wire::CallArea(0, 256).word, 41, 1}),
          Poke('s', offsetof(ThreadSlot, thread), 1),
          Poke('h', offsetof(wire::Header, virtual_slots_used), 1),
          Poke('v', offsetof(ThreadSlot, thread), wire::VirtualThreadId(7)),
          Poke('c', 0, wire::OpenCall{1, 1, wire::OpenCall::kRecorded, 0, 0, 1}),
          Poke('l', 0, 1),
          Poke('l', kObject, std::array<uint64_t, 7>{wire::LiveObject::kAlive, 1, 1, 1, 1, 16, 99}),
          Poke('p', 0, 3),
          Poke('p', kCell, std::array<uint32_t, 6>{9, 0, 0, 0, 1, 1}),
          {'F', ""},
          {'R', ""},
          {'B', Records()}};
}

std::vector<Step> ControlSeed(char letter) {
  std::vector<Step> steps = {{'H', "--cpu off --trigger 'rss > 1k --after 0s'\na notice"}};
  const auto ask = [&](const auto& fill) {
    control::Request request;
    request.set_version(control::VERSION_CURRENT);
    fill(request);
    const auto size = static_cast<uint32_t>(request.ByteSizeLong());
    steps.push_back({letter, (letter == 'C' ? BytesOf(size) : "") + request.SerializeAsString()});
  };
  ask([](auto& request) { request.mutable_status(); });
  ask([](auto& request) { request.mutable_retain()->set_budget(1 << 20); });
  ask([](auto& request) {
    request.mutable_configure()->set_pid(1);
    request.mutable_configure()->set_options("--wall 50ms --trace a.*,!b --over 1ms");
  });
  steps.push_back({'A', "ok --threads main --trigger 'calls(Svc.handle) > 10 --do threads,heap'"});
  ask([](auto& request) { request.mutable_flush()->set_list_threads(true); });
  ask([](auto& request) { request.mutable_list(); });
  ask([](auto& request) { request.set_snapshot(1); });
  ask([](auto& request) { request.set_remove_snapshot(1); });
  ask([](auto& request) { request.set_open_chunk("snapshots/s1/1.tfin"); });
  ask([](auto& request) { request.mutable_check_patterns()->set_pid(1); });
  ask([](auto& request) { request.mutable_flush()->set_finish(true); });
  return steps;
}

}  // namespace
}  // namespace tailfin::testing

int main(int argc, char** argv) try {
  using namespace tailfin::testing;
  const std::string folder = argc > 1 ? argv[1] : ".";
  tailfin::ReplaceFile(folder + "/memory/seed", FormatSteps(MemorySeed()));
  for (const char letter : {'O', 'S', 'C'}) {
    tailfin::ReplaceFile(folder + "/control/seed-" + letter, FormatSteps(ControlSeed(letter)));
  }
} catch (const std::exception& error) {
  fputs(error.what(), stderr);
  return 1;
}
