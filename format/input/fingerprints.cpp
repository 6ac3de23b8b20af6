#include "format/input/fingerprints.hpp"

#include <xxhash.h>

namespace tailfin {
namespace {

uint64_t HashText(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

uint64_t HashNumber(uint64_t number, uint64_t seed) {
  return XXH3_64bits_withSeed(&number, sizeof number, seed);
}

uint64_t HashThread(const model::Thread& thread) {
  return HashNumber(thread.os_id, thread.java_id);
}

}  // namespace

// The fields are summed, and those that are zero or empty add nothing. So it does not matter that a
// format changes their order, or fills in one that an event lacks.
std::vector<uint64_t> FingerprintEvents(const model::Constants& constants,
                                        const model::EventTable& table,
                                        const model::Strings& strings) {
  const model::EventType& type = constants.types[table.type];
  const uint64_t of_type = HashText(type.name);
  std::vector<uint64_t> hashes(table.rows());
  uint64_t of_thread = 0;
  for (size_t row = 0; row < hashes.size(); ++row) {
    if (row == 0 || table.thread(row) != table.thread(row - 1)) {
      of_thread = HashThread(constants.threads[table.thread(row)]);
    }
    const uint64_t cells[] = {table.columns[model::kStart][row],
                              table.columns[model::kDuration][row]};
    hashes[row] = XXH3_64bits_withSeed(cells, sizeof cells, of_type + of_thread);
  }
  for (size_t field = 0; field < type.fields.size(); ++field) {
    const model::FieldKind kind = type.fields[field].kind;
    if (constants.CountOf(kind)) continue;
    const uint64_t of_name = HashText(type.fields[field].name);
    for (size_t row = 0; row < hashes.size(); ++row) {
      uint64_t cell = table.field(field, row);
      if (kind == model::FieldKind::kString)
        cell = strings[cell].empty() ? 0 : HashText(strings[cell]);
      if (cell != 0) hashes[row] += HashNumber(cell, of_name);
    }
  }
  return hashes;
}

uint64_t FingerprintCall(const model::Constants& constants, model::Id thread, model::Id method) {
  return HashThread(constants.threads[thread]) + HashText(constants.methods[method].name);
}

}  // namespace tailfin
