// The times of --from and --to.
#pragma once

#include <string>

#include "format/model/time.hpp"

namespace tailfin::cli {

// Takes "2026-01-02T03:04:05.6Z", "2026-01-02 03:04 +01:00", "2026-01-02", "14:30" and "2:30 pm"
// (today), "yesterday 14:30", "now", "5m ago", and seconds, milliseconds, microseconds or
// nanoseconds since 1970. A time without a zone is local. Throws an Error that says what to type.
model::Nanos ParseTime(const std::string& text, model::Nanos now = model::Now());

// Local time to the millisecond, in a form that ParseTime takes back.
inline std::string FormatTime(model::Nanos time) { return model::FormatLocal(time); }

}  // namespace tailfin::cli
