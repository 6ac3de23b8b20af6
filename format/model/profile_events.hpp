// The events of --profile. docs/profiles.md describes their fields.
#pragma once

namespace tailfin::model {

inline constexpr const char* kMethodCountsName = "tailfin.MethodCounts";
inline constexpr const char* kBranchProfileName = "tailfin.BranchProfile";
inline constexpr const char* kSwitchProfileName = "tailfin.SwitchProfile";
inline constexpr const char* kLoopProfileName = "tailfin.LoopProfile";
inline constexpr const char* kTypeProfileName = "tailfin.TypeProfile";
inline constexpr const char* kDirectCallsName = "tailfin.DirectCalls";

}  // namespace tailfin::model
