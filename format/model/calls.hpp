// The names of traced calls and of the request context, which writers and readers share.
#pragma once

#include <string_view>

namespace tailfin::model {

inline constexpr std::string_view kMethodTraceName = "jdk.MethodTrace";
inline constexpr const char* kUnfinishedField = "unfinished";

// An event written under a request context has these two as its last fields, in hexadecimal. Its
// type is then a second one of the same name.
inline constexpr const char* kTraceIdField = "traceId";
inline constexpr const char* kSpanIdField = "spanId";

}  // namespace tailfin::model
