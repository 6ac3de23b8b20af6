// Lets the agent run code on a thread of the host as that thread ends.
#pragma once

#include "agent/core/writer.hpp"

namespace tailfin::agent {

// Call it once, before any thread asks.
void SetThreadEndHandler(void (*handler)(void* unused));
// Makes the calling thread run the handler when it ends.
void AskForThreadEnd(Context context);

}  // namespace tailfin::agent
