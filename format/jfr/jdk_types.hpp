// The JDK's event types that Tailfin records too, or that `jfr view` needs beside those, with the
// fields that JDK 25 gives them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "format/model/constants.hpp"

namespace tailfin::jfr {

inline constexpr std::string_view kExecutionSampleName = "jdk.ExecutionSample";
inline constexpr std::string_view kActiveSettingName = "jdk.ActiveSetting";

// Both give null if there is none.
const model::EventType* FindJdkType(std::string_view name);
const model::Declaration* FindJdkStruct(std::string_view name);

// A view that joins several types fails unless the file declares them all, events or not.
std::vector<std::string> TypesViewedWith(std::string_view name);

}  // namespace tailfin::jfr
