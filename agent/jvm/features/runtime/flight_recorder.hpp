// --jdk-events: starts and stops a recording in the JVM's own recorder. The daemon reads its files.
#pragma once

#include "agent/jvm/vm/feature.hpp"

namespace tailfin::jvm {

Feature& JdkEvents();

}  // namespace tailfin::jvm
