// Events about the JVM as a whole.
#pragma once

#include <jvmti.h>

#include <string>

#include "agent/core/agent.hpp"

namespace tailfin::jvm {

// Records jdk.JVMInformation, and the notices of ReportLater.
agent::Component& JvmReporter();

// Call it once. From then on, every chunk in which the process runs has a jdk.JVMInformation.
void DescribeJvm(jvmtiEnv* jvmti, bool is_known);
void EmitVmInit();

// Puts a notice in the recording, as soon as there is one.
void ReportLater(std::string message);

}  // namespace tailfin::jvm
