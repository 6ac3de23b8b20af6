// Recordings made by hand, with what real ones rarely have.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tests/support/events.hpp"

namespace tailfin::testing {

using MakeSink = std::unique_ptr<model::Sink> (*)(Output&);
using Sample = void (*)(model::Sink&);

inline constexpr model::Nanos kSampleStart = 1'767'323'045'123'456'789;  // 2026-01-02T03:04:05Z

// Two processes whose ids clash: CPU samples in Java and native code, a field of every plain kind,
// nested and overlapping calls, process facts and a loss.
void FeedProfile(model::Sink& sink);

// A CPU sample with 63, 65 and 2,048 frames each, and one cut from 10,000 to 2,048.
void FeedDeepStacks(model::Sink& sink);

// For each of AwkwardTexts, an event with that text as the name of its type, field, thread and
// method, and as its value.
void FeedAwkwardNames(model::Sink& sink);
const std::vector<std::string>& AwkwardTexts();

// Structures, arrays, a cycle and annotations, as a .jfr file brings them.
void FeedCompoundValues(model::Sink& sink);

std::string Encode(MakeSink make, Sample sample);

}  // namespace tailfin::testing
