// Holds the dump of one worker against what it emitted.
#pragma once

#include <cstdint>
#include <string>

namespace tailfin::soak {

// What a worker has summed after this many events.
uint64_t SumAfter(uint64_t events);

struct Facts {
  uint64_t emitted = 0;       // Before the dump began.
  uint64_t evicted = 0;       // After it ended; events of every type.
  bool is_exact = false;      // It has ended, and it had no other events that could be dropped.
  bool may_have_gap = false;  // It died while no daemon ran.
};

struct Ledger {
  uint64_t emitted = 0, kept = 0, dropped = 0, evicted = 0, in_gaps = 0;

  // Throws if an event is wrong, repeated, or neither kept nor counted.
  static Ledger Balance(const std::string& dump, const Facts& facts);
  void Add(const Ledger& other);
};

}  // namespace tailfin::soak
