// Records an application's subclasses of jdk.jfr.Event.
#pragma once

#include "agent/jvm/vm/feature.hpp"

namespace tailfin::jvm {

Feature& ApplicationEvents();

}  // namespace tailfin::jvm
