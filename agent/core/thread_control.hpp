// Which threads are recorded, and the request that each is working on.
//
// Nobody stops a thread to switch it: the link thread sets kRecheck in its slot, and the thread
// works out its own state at its next write.
#pragma once

#include "agent/core/call_stack.hpp"
#include "agent/core/writer.hpp"
#include "common/settings/settings.hpp"

namespace tailfin::agent {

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

// Describes the virtual thread that runs on the calling one, and gives false if there is none. Safe
// in a signal handler.
using MountedThreadFinder = bool (*)(JavaThread& thread);
void SetMountedThreadFinder(MountedThreadFinder finder);

// The running thread is the virtual thread that is mounted on the calling one, or else the calling
// thread itself. Call these three inside a write.

// Gives its wire::ThreadSlot::State.
uint32_t StateOfRunningThread();
// Emits an event under its name and with its request context.
void EmitOfRunningThread(Writer& writer, EventType& type, const Circumstances& circumstances,
                         const Value* values);
// Announces it, and gives its trace id, or 0 for want of room.
wire::TraceId UseRunningThread(Writer& writer);

// Announces a Java thread that cannot announce itself: a virtual one, or another than the caller.
// Nothing is kept for it, however many there are.
wire::TraceId UseJavaThread(Writer& writer, uint64_t java_id, std::string_view name,
                            bool is_virtual);

// Call it on a thread whose Java name has just changed, outside a write.
void NoteOwnRename();

}  // namespace tailfin::agent
