#include <algorithm>
#include <cstring>

#include "agent/patch/patch.hpp"

namespace tailfin::agent {
namespace {

constexpr size_t kWordSize = sizeof(uint64_t);
constexpr size_t kJumpSize = 5;
constexpr char kJump = '\xe9';
// It does nothing, but moves the distance on to other bytes, which lead to another place.
constexpr char kIdlePrefix = '\x2e';
constexpr size_t kMaxPrefixes = 4;
// A stub has the hook's address and the context, the place's restoration, the code that enters the
// hook, and the place's resumption.
constexpr size_t kStubDataSize = 16;
constexpr size_t kStubEntrySize = 18;

template <class T>
std::string BytesOf(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

bool Fits32(int64_t distance) { return distance == static_cast<int32_t>(distance); }

bool IsWellFormed(const wire::PatchPlace& place, size_t head_size) {
  return size_t{place.offset} + kJumpSize <= head_size && place.pushed < 128 &&
         std::ranges::all_of(place.distances, [&](size_t offset) {
           return offset + sizeof(int32_t) <= place.resumption.size();
         });
}

size_t ResumptionOffset(const wire::PatchPlace& place) {
  return kStubDataSize + place.restoration.size() + kStubEntrySize;
}

// Empty if what the function refers to is out of reach.
std::string AssembleStub(const wire::PatchPlace& place, uint64_t function, uint64_t stub,
                         void (*hook)(), const void* context) {
  std::string resumption = place.resumption;
  const auto moved = static_cast<int64_t>(stub + ResumptionOffset(place) - function);
  for (const uint32_t offset : place.distances) {
    int32_t distance = 0;
    memcpy(&distance, &resumption[offset], sizeof distance);
    if (!Fits32(distance - moved)) return "";
    resumption.replace(offset, sizeof distance, BytesOf<int32_t>(distance - moved));
  }
  std::string code = BytesOf(hook) + BytesOf(context) + place.restoration;
  const auto append_with_distance = [&](std::string_view opcode, size_t target) {
    code += opcode;
    code += BytesOf<int32_t>(target - (code.size() + sizeof(int32_t)));
  };
  code.append("\x48\x8d\x64\x24").push_back(static_cast<char>(place.pushed));  // lea n(%rsp), %rsp
  code.append("\x55");                                                         // push %rbp
  append_with_distance("\xff\x35", sizeof hook);                               // push context(%rip)
  append_with_distance("\xff\x25", 0);                                         // jmp *hook(%rip)
  return code + resumption;
}

// The bytes to write at `site` so that it leads to `entry`; empty if there is no room to land.
// `bytes` are those at the site, of which the first `free_size` may change.
std::string Route(uint64_t site, std::string_view bytes, size_t free_size, uint64_t entry,
                  CodeSpace& space, HeapRoom& room) {
  free_size = std::min(free_size, kWordSize - site % kWordSize);
  if (free_size >= kJumpSize) return kJump + BytesOf<int32_t>(entry - (site + kJumpSize));

  for (size_t prefixes = 0;
       prefixes < std::min(free_size, kMaxPrefixes) && prefixes + kJumpSize <= bytes.size();
       ++prefixes) {
    const size_t chosen_size = free_size - prefixes - 1;
    const int32_t chosen_bits = (1 << 8 * chosen_size) - 1;
    int32_t distance = 0;
    memcpy(&distance, &bytes[prefixes + 1], sizeof distance);
    const uint64_t next = site + prefixes + kJumpSize;
    const uint64_t last = next + (distance | chosen_bits);
    const uint64_t first = last - std::min<uint64_t>(last, chosen_bits);
    if (!Fits32(entry - (first + kJumpSize)) || !Fits32(entry - (last + kJumpSize))) {
      continue;
    }
    const uint64_t landing = space.TakeWithin(first, last, kJumpSize, room);
    if (landing != 0 &&
        CodeSpace::Write(landing, kJump + BytesOf<int32_t>(entry - (landing + kJumpSize)))) {
      return std::string(prefixes, kIdlePrefix) + kJump +
             BytesOf<int32_t>(landing - next).substr(0, chosen_size);
    }
  }
  return "";
}

}  // namespace

std::optional<Patch> Patch::Prepare(const wire::FunctionPlan& function, uint64_t address,
                                    void (*hook)(), const void* context, CodeSpace& space) {
  size_t size = 0;
  for (const wire::PatchPlace& place : function.places) {
    if (!IsWellFormed(place, function.head.size())) return std::nullopt;
    size = std::max(size, ResumptionOffset(place) + place.resumption.size());
  }
  const uint64_t stub = space.TakeNear(address, size);
  if (stub == 0) return std::nullopt;

  HeapRoom room = space.BeginSearch();
  do {
    for (const wire::PatchPlace& place : function.places) {
      const std::string code = AssembleStub(place, address, stub, hook, context);
      if (code.empty()) continue;
      Patch patch;
      patch.jump_ =
          Route(address + place.offset, std::string_view(function.head).substr(place.offset),
                place.free_size, stub + kStubDataSize, space, room);
      if (patch.jump_.empty()) continue;
      if (!CodeSpace::Write(stub, code)) return std::nullopt;
      patch.function_ = address;
      patch.resumption_ = stub + ResumptionOffset(place);
      patch.offset_ = place.offset;
      patch.head_ = function.head;
      return patch;
    }
  } while (room.BeginNextRound());
  return std::nullopt;
}

}  // namespace tailfin::agent
