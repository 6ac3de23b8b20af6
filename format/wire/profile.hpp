// The counters of --profile, in Area::kProfile.
//
// The agent appends cells and names, and never takes one back. Probes only add to a count. The
// daemon reports what a count has gained since its Progress, so nothing is lost or repeated,
// whichever side dies. A cell needs no definition from the pool: it says itself what it counts.
//
// A method's cells are adjacent, and begin with its kEntry. A kClass is appended whenever a site
// meets a new class, and is linked into the site's list.
#pragma once

#include "format/wire/mapping.hpp"

namespace tailfin::wire {

enum class Counted : uint8_t {
  kEntry,
  kTaken,  // `key` has a bit for each Order that takes the branch. The kNotTaken comes next.
  kNotTaken,
  kJump,     // Only a backward one is counted.
  kDefault,  // `key` is the number of kCase cells that follow, in ascending order.
  kCase,     // `key` is its value.
  kCall,     // Of a static method, a constructor or super.method().
  kSite,     // The objects whose class has no cell in its list.
  kClass,    // `key` is the class's identity hash, or 0 for null.
};

enum Order : int32_t { kLess = 1, kEqual = 2, kGreater = 4 };

enum class TypeTest : uint8_t { kInstanceOf, kCheckCast, kCall };
inline constexpr std::array<std::string_view, 3> kTypeTestNames{"instanceof", "checkcast", "call"};

// In the code as it was before it got probes. Line 0 is unknown.
struct CodePlace {
  uint16_t bci = 0;
  uint16_t line = 0;
  auto operator<=>(const CodePlace&) const = default;
};

// A place in ProfileArea::names, or 0 for none. A class has one text there, and a method three: its
// class, name and descriptor. Each is as the JVM spells it, and ends in NUL.
using NameOffset = uint32_t;

struct CellMeaning {
  int32_t key = 0;
  NameOffset method = 0;
  NameOffset target = 0;  // Of a call.
  NameOffset klass = 0;
  CodePlace place = {};
  CodePlace loop = {};  // Where a back edge leads.
  Counted counted = Counted::kEntry;
  TypeTest test = TypeTest::kInstanceOf;
  bool is_back_edge = false;
  bool operator==(const CellMeaning&) const = default;
};

// TailfinProfile.java knows the first three offsets.
struct alignas(64) ProfileCell {
  std::atomic<uint64_t> count;
  // The next kClass of a site, or 0. The agent's release pairs with a volatile read in the probes.
  std::atomic<uint32_t> next;
  CellMeaning meaning;
  Progress reported;
};
static_assert(sizeof(ProfileCell) == 64 && offsetof(ProfileCell, next) == 8 &&
              offsetof(ProfileCell, meaning) == 12);

struct ProfileArea {
  static constexpr uint32_t kCells = 1 << 20;
  static constexpr uint32_t kNameBytes = 15 << 20;
  static constexpr int64_t kStill = INT64_MAX;

  // Stored with release once the cells below it, and their names, are complete.
  std::atomic<uint32_t> used;
  // Wall times until which counts were scaled, and until which only some calls had probes. The
  // agent stores kStill before that begins.
  std::atomic<int64_t> estimated_until;
  std::atomic<int64_t> partial_until;
  std::atomic<int32_t> every;    // The last N above 1; stored before `estimated_until`.
  std::atomic<int64_t> read_at;  // The daemon's.

  std::array<ProfileCell, kCells> cells;  // The first is not used.
  std::array<char, kNameBytes> names;
};
static_assert(sizeof(ProfileArea) <= kProfileAreaSize);

// Null if the agent has never profiled.
inline ProfileArea* FindProfileArea(const Mapping& mapping) {
  return reinterpret_cast<ProfileArea*>(mapping.Find(Area::kProfile, 0, sizeof(ProfileArea)));
}

}  // namespace tailfin::wire
