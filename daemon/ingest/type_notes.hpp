// The annotations that come with the type of a Java event. They mean what they do in a .jfr file.
#pragma once

#include <span>
#include <vector>

#include "daemon/ingest/definitions.hpp"
#include "format/model/constants.hpp"

namespace tailfin::daemon {

// A field whose producer counts time in larger steps than the model does.
struct CoarseTime {
  void ToNanos(std::span<uint64_t> cells) const;

  size_t field;
  int64_t nanos_per_step;
};

// `type` has the fields of `definition` already. Unknown annotations are left out.
std::vector<CoarseTime> ApplyNotes(const Definition& definition, model::EventType& type);

}  // namespace tailfin::daemon
