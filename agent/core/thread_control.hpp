// Which threads are recorded, and the request that each is working on.
//
// Nobody stops a thread to switch it: the link thread sets kRecheck in its slot, and the thread
// works out its own state at its next write.
#pragma once

#include "agent/core/call_stack.hpp"
#include "common/settings/settings.hpp"

namespace tailfin::agent {

class Stream;

// Applies --threads and --within. Only the link thread calls these two.
void SelectThreads(Stream& stream, const settings::Settings& settings);
// Applies them again from time to time, since threads change their names.
void RecheckThreads(Stream& stream);

// Gives the wire::ThreadSlot::State of the calling thread, or of the virtual thread that runs on
// it. A virtual thread is selected by the name that it has when it gets its slot. Call it inside a
// write.
uint32_t CurrentState(CallStack& calls, const VirtualThread* newcomer = nullptr);

// Sets the request of the calling thread, or of the virtual thread that runs on it. All zeros means
// none. A virtual thread must end with none, since its slot is otherwise never freed.
void SetRequestContext(const wire::RequestContext& context, const VirtualThread& thread = {});

// Gives the Java id of the thread that the calling one runs now, or 0. Safe in a signal handler.
using MountedThreadFinder = uint64_t (*)();
void SetMountedThreadFinder(MountedThreadFinder finder);
// Gives the call stack of the virtual thread that runs on the calling one, if it has a request
// context. Call it inside a write.
CallStack* FindMountedRequest();

}  // namespace tailfin::agent
