// Which threads are recorded, and the request that each is working on.
//
// Nobody stops a thread to switch it: the link thread sets kRecheck in its slot, and the thread
// works out its own state at its next write.
#pragma once

#include "agent/core/call_stack.hpp"
#include "common/settings/settings.hpp"

namespace tailfin::agent {

class Stream;

// On the link thread.
void SelectThreads(Stream& stream, const settings::Settings& settings);
// The same, from time to time, since threads change their names.
void RecheckThreads(Stream& stream);

// The wire::ThreadSlot::State of the calling thread, or of the virtual thread that runs on it. A
// virtual thread is selected by the name that it has when it gets its slot. Inside a write.
uint32_t CurrentState(CallStack& calls, const VirtualThread* newcomer = nullptr);

// For the calling thread, or for the virtual thread that runs on it. All zeros is none. A virtual
// thread must end with none, since its slot is otherwise never freed.
void SetRequestContext(const wire::RequestContext& context, const VirtualThread& thread = {});

// Gives the Java id of the thread that the calling one runs now, or 0. Safe in a signal handler.
using MountedThreadFinder = uint64_t (*)();
void SetMountedThreadFinder(MountedThreadFinder finder);
// That of the virtual thread that the calling one runs, if it has a request context. Inside a
// write.
CallStack* FindMountedRequest();

}  // namespace tailfin::agent
