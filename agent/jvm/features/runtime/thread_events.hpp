#pragma once

namespace tailfin::jvm {

// Each is for the calling thread, while it is known as a Java thread.
void EmitThreadStart();
void EmitThreadEnd();

}  // namespace tailfin::jvm
