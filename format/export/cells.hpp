// Cells as JSON and as text.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "format/model/batch.hpp"

namespace tailfin::exports {

// What exports put at the root of a stack that lacks its root end, and for no stack at all.
inline constexpr std::string_view kTruncatedFrame = "[truncated]";
inline constexpr std::string_view kNoStackFrame = "[no stack]";

// Values may share parts and form cycles. Past these limits the rest of one cell reads as null.
inline constexpr size_t kMaxValueDepth = 512;
inline constexpr size_t kMaxPartsPerValue = 64 << 10;

// In quotes, and valid UTF-8.
std::string JsonString(std::string_view bytes);

// A duration is nanoseconds, a time is ISO 8601, a constant is its name, and a stack is an array of
// names. What is missing, and a number that JSON lacks, is null.
void AppendJson(const model::Field& field, uint64_t cell, const model::Constants& constants,
                const model::Strings& strings, std::string& out);

// As above, but text is bare and not yet escaped; nothing for null.
std::optional<std::string> CellText(const model::Field& field, uint64_t cell,
                                    const model::Constants& constants,
                                    const model::Strings& strings);

// True for a number or a truth value that is no time of day.
bool IsNumeric(const model::Field& field);
// The value of a numeric cell; nothing if it is not available or not finite.
std::optional<double> CellNumber(const model::Field& field, uint64_t cell);

}  // namespace tailfin::exports
