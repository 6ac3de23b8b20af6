#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/jvm/instrument/loaded_classes.hpp"

namespace tailfin::jvm {

// The few classes and methods that someone who typed `glob` is likeliest to have meant.
std::vector<std::string> NearNames(jvmtiEnv* jvmti, std::span<const LoadedClass> classes,
                                   std::string_view glob);

}  // namespace tailfin::jvm
