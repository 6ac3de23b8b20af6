#include "agent/crash/stream_note.hpp"

#include "agent/crash/abort_message.hpp"
#include "agent/crash/other_threads.hpp"
#include "agent/native/native_stack.hpp"
#include "agent/platform/os_threads.hpp"

namespace tailfin::agent {
namespace {

// Stored before the hooks are installed, and loaded by them.
constinit std::atomic<EventType*> thread_type{nullptr};
std::array<uint64_t, wire::kMaxFrames> addresses_of_fault;

class ThreadEvents final : public OtherThreadSink {
 public:
  ThreadEvents(Writer& writer, EventType& type) : writer_(writer), type_(type) {}

  // The event is the other thread's, so it is written for a slot that stands in for that thread's.
  bool Add(const wire::OtherThreads::Thread& thread, std::span<const uint64_t> addresses) override {
    wire::ThreadSlot slot{};
    slot.thread = current_thread->stream->threads().NewTraceId();
    CallStack owner{.slot = &slot};
    writer_.Define(wire::Artifact::kThread, slot.thread, {static_cast<uint64_t>(thread.id), 0, 0},
                   {thread.name, ""});
    const Value state = Text(wire::NameOfState(thread.state));
    const wire::TraceId stack = UseAddresses(writer_, addresses, thread.is_truncated != 0);
    return writer_.EmitFor(owner, type_, {time_, 0, stack}, &state);
  }

 private:
  Writer& writer_;
  EventType& type_;
  const wire::Ticks time_ = writer_.Now();
};

}  // namespace

void PrepareStreamNotes() {
  thread_type = RegisterType({wire::kThreadAtCrashEventName, "Thread at a Crash", wire::kHasStack},
                             {{"state", wire::FieldKind::kString}});
}

void NoteInStream(const siginfo_t& info, const ucontext_t& context, wire::Fault::State state) {
  Writer writer(Context::kSignalHandler);
  if (!writer) return;
  wire::Header& header = current_thread->stream->header();
  wire::Fault& fault = header.fault;
  const bool was_sent = info.si_code <= 0;
  // A handler that raises its signal again may hit any thread.
  if (fault.state == wire::Fault::kNone || !was_sent || fault.signal != info.si_signo) {
    fault.state = wire::Fault::kNone;
    fault.signal = info.si_signo;
    fault.code = info.si_code;
    fault.address = was_sent ? 0 : reinterpret_cast<uint64_t>(info.si_addr);
    fault.time = wire::ReadNanos(CLOCK_REALTIME);
    std::span<uint64_t> addresses = addresses_of_fault;
    const bool is_whole = WalkAddresses(walk::Registers::Of(context), addresses);
    fault.stack = HasJavaWalker() ? TakeSampleStack(writer, context).id
                                  : UseAddresses(writer, addresses, !is_whole);
    fault.thread = writer.thread();
    header.abort_message = {};
    if (info.si_signo == SIGABRT) ReadAbortMessage(addresses, header.abort_message);
  }
  fault.state = state;
  // A JVM takes long to write its report, and by then the daemon has seen all its threads.
  EventType* const type = thread_type;
  if (state != wire::Fault::kFatal || type == nullptr || HasJavaWalker() ||
      HasOnlyEverHadOneThread())
    return;
  ThreadEvents threads(writer, *type);
  ListOtherThreadsAtCrash(threads);
}

}  // namespace tailfin::agent
