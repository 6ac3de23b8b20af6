// Counts a JVM's exceptions, and with --exceptions samples them.
//
// Every Throwable that takes a stack trace calls one function of the JVM, from the JDK's library
// libjava. Redirecting that call changes no class and discards no compiled code.
#pragma once

#include "agent/jvm/vm/feature.hpp"

namespace tailfin::jvm {

Feature& JavaExceptions();

}  // namespace tailfin::jvm
