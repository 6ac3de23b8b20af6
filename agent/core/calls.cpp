#include "agent/core/calls.hpp"

#include "agent/core/abandoned_writes.hpp"
#include "agent/core/thread_control.hpp"
#include "agent/core/triggers.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::agent {

constinit std::atomic<Stream*> detail::recent_stream{nullptr};

namespace {

using wire::Artifact;
using wire::ThreadSlot;

static_assert(TracedMethod::kRecorded == wire::OpenCall::kRecorded);
static_assert(TracedMethod::kWithin == wire::OpenCall::kWithin);
static_assert(TracedMethod::kWithValues == wire::OpenCall::kWithValues);

bool IsInsideWrite(const Stream* stream) {
  ThreadState* const thread = current_thread;
  if (thread == nullptr || thread->stream != stream || !thread->IsWriting()) return false;
  MendAbandonedWrites(*thread);
  return thread->IsWriting();
}

void Announce(Writer& writer, TracedMethod& method) {
  writer.Use(method.tag, [&] {
    wire::TraceId holder = 0;
    if (method.language == settings::Language::kJava) {
      holder = wire::TracedId(method.holder_number);
      writer.Use(*method.holder_tag, [&] {
        writer.Define(Artifact::kClass, holder, {0, 0, 0, 0}, {method.holder});
      });
    }
    writer.Define(Artifact::kMethod, wire::TracedId(method.number), {holder, method.modifiers, 0},
                  {method.name, method.descriptor});
  });
}

wire::TraceId TakeStack(Writer& writer, const Caller& caller) {
  return caller.argument != nullptr ? caller.take(writer, caller.argument) : 0;
}

// Under --over most calls leave no event, so only those that do pay for a stack.
// A native call's frames are gone by the time that it is known to have thrown.
bool TakesStackAtEntry(const TracedMethod& method, uint32_t roles) {
  return ((roles & TracedMethod::kWithCallers) != 0 &&
          detail::shortest_call.load(std::memory_order_relaxed) == 0) ||
         (method.language == settings::Language::kNative && WantsStackOfThrow(roles));
}

std::span<const std::string_view> ArgumentsOf(const CallEntry& entry) {
  return entry.arguments.first(std::min(entry.arguments.size(), wire::kMaxArguments));
}

void CountWithin(CallStack& calls, uint32_t roles, int change) {
  if ((roles & TracedMethod::kWithin) == 0) return;
  calls.within += change;
  if (calls.within == (change > 0 ? 1 : 0)) calls.slot->state |= ThreadSlot::kRecheck;
}

void RecordCall(Writer& writer, CallStack& calls, uint32_t index, wire::Ticks end,
                const CallExit& exit) {
  const wire::OpenCall& call = calls.frames[index];
  const uint32_t state = CurrentState(calls);
  if ((call.roles & TracedMethod::kRecorded) == 0 || (state & ThreadSlot::kOff) != 0 ||
      end - call.start < detail::shortest_call.load(std::memory_order_relaxed)) {
    return;
  }
  wire::CallDetails details{call.stack, calls.slot->thread.load(std::memory_order_relaxed), {}};
  if ((call.roles & TracedMethod::kWithCallers) != 0 && call.stack == 0) {
    details.stack = TakeStack(writer, exit.caller);
  }
  if ((state & ThreadSlot::kHasContext) != 0) details.context = calls.slot->context;
  const bool has_values = (call.roles & TracedMethod::kWithValues) != 0;
  const std::string_view returned = has_values ? exit.returned : std::string_view();
  const std::string_view entry_values = calls.TextOf(index);
  const size_t text_size =
      wire::ValueSize(exit.thrown) + wire::ValueSize(returned) + entry_values.size();
  const wire::CallRecord record{
      {static_cast<uint32_t>(wire::RoundUpToWord(sizeof record + sizeof details + text_size)),
       wire::kCallRecordId},
      call.start,
      end,
      call.method,
      static_cast<uint32_t>(text_size)};
  writer.EmitRecord(record.header.size, [&](char* at) {
    at = static_cast<char*>(mempcpy(mempcpy(at, &record, sizeof record), &details, sizeof details));
    at = wire::PutValue(wire::PutValue(at, exit.thrown), returned);
    entry_values.copy(at, entry_values.size());
  });
}

// `writer` is null while recording is off.
void EndCall(Writer* writer, CallStack& calls, uint32_t index, const CallExit& exit) {
  wire::OpenCall& call = calls.frames[index];
  if (writer != nullptr) {
    const wire::Ticks now = writer->Now();
    RecordCall(*writer, calls, index, now, exit);
    if ((call.roles & wire::kTriggerBits) != 0) {
      TestExit(call.roles, {*writer, calls, exit.caller, call.stack}, call, now - call.start,
               exit.thrown.data() != nullptr);
    }
  }
  CountWithin(calls, call.roles, -1);
  std::atomic_ref(call.method).store(0, std::memory_order_release);
}

// Finds the open call that this exit belongs to, and ends it.
void PopCall(Stream& stream, Writer* writer, const TracedMethod& method, const CallExit& exit) {
  const bool is_virtual = exit.virtual_thread != 0;
  CallStack* const calls =
      is_virtual ? stream.calls().FindVirtual(exit.virtual_thread) : &current_thread->calls;
  if (calls == nullptr) return;
  uint32_t depth = calls->depth();
  if (exit.cookie == 0 && calls->left_off != 0) {
    --calls->left_off;
    return calls->SetDepth(depth);
  }
  uint32_t above = depth;
  while (above != 0 && (calls->frames[above - 1].method != method.number ||
                        calls->frames[above - 1].cookie != exit.cookie)) {
    --above;
  }
  if (above == 0) return;
  // The calls above this one have skipped their exits, so they ended as it does, or sooner.
  for (uint32_t index = depth; exit.cookie == 0 && index-- > above;) {
    if (calls->frames[index].method != 0 && calls->frames[index].cookie == 0) {
      EndCall(writer, *calls, index, {.thrown = exit.thrown});
    }
  }
  EndCall(writer, *calls, above - 1, exit);
  while (depth != 0 && calls->frames[depth - 1].method == 0) --depth;
  calls->SetDepth(depth);
  if (is_virtual && depth == 0 && (calls->slot->state & ThreadSlot::kHasContext) == 0) {
    stream.calls().RemoveVirtual(*calls);
  }
}

// An open call names its thread, which must be in shared memory by then.
void AnnounceThread(Writer& writer, CallStack& calls, const VirtualThread& thread) {
  if (calls.epoch == writer.epoch()) return;
  if (thread.id == 0) {
    if (writer.AnnounceThread()) calls.epoch = writer.epoch();
    return;
  }
  // The daemon keeps the definition for as long as the thread has its slot.
  if (calls.epoch == 0) {
    calls.slot->thread.store(UseJavaThread(writer, thread.id, thread.name, true),
                             std::memory_order_release);
  }
  calls.epoch = writer.epoch();
}

}  // namespace

CallStack* detail::AdmitVirtualThread(Writer& writer, const VirtualThread& thread) {
  CallStack* const calls = current_thread->stream->calls().AddVirtual(thread.id);
  if (calls == nullptr) return nullptr;
  AnnounceThread(writer, *calls, thread);
  CurrentState(*calls, &thread);
  return calls;
}

bool EnterCall(TracedMethod& method, const CallEntry& entry) {
  Stream* const stream = Stream::Live();
  if (stream == nullptr || IsInsideWrite(stream)) return false;
  const ErrnoKept errno_kept;
  Writer writer;
  if (!writer) return false;
  CallStack* calls = &current_thread->calls;
  if (entry.thread.id != 0) {
    calls = stream->calls().FindVirtual(entry.thread.id);
    if (calls == nullptr) calls = detail::AdmitVirtualThread(writer, entry.thread);
    if (calls == nullptr) {
      stream->CountLoss(wire::LossCause::kTooManyThreads, 0);
      return false;
    }
  }
  // Even a call without a role is pushed, or its exit could be taken for an outer call's.
  uint32_t roles = method.roles.load(std::memory_order_relaxed);
  size_t text_size = 0;
  if ((roles & TracedMethod::kWithValues) != 0) {
    text_size = wire::ValueSize(entry.receiver);
    for (const std::string_view value : ArgumentsOf(entry)) text_size += wire::ValueSize(value);
  }
  if ((entry.cookie == 0 && calls->left_off != 0) || !stream->calls().Reserve(*calls, text_size)) {
    stream->CountLoss(wire::LossCause::kCallsTooDeep, 0);
    calls->left_off += entry.cookie == 0;
    calls->quick_depth = 0;
    return false;
  }

  AnnounceThread(writer, *calls, entry.thread);
  Announce(writer, method);
  if (writer.has_failed() && (roles & TracedMethod::kRecorded) != 0) {
    stream->CountLoss(wire::LossCause::kBufferFull, sizeof(wire::CallRecord));
    roles &= ~TracedMethod::kRecorded;
  }
  CountWithin(*calls, roles, 1);
  if ((roles & wire::kTriggerBits) != 0) {
    roles = (roles & ~wire::kTriggerBits) | TestEntry(roles, {writer, *calls, entry.caller});
  }
  wire::TraceId stack = 0;
  if ((CurrentState(*calls) & ThreadSlot::kOff) == 0 && TakesStackAtEntry(method, roles)) {
    stack = TakeStack(writer, entry.caller);
    if (writer.has_failed()) stack = 0;
  }

  const uint32_t depth = calls->depth();
  const uint32_t text_end = calls->TextBelow(depth) + text_size;
  std::atomic_thread_fence(std::memory_order_release);  // See CopyStack in the daemon.
  if (text_size != 0) {
    char* at = wire::PutValue(calls->TextEnd() - text_end, entry.receiver);
    for (const std::string_view value : ArgumentsOf(entry)) at = wire::PutValue(at, value);
  }
  const wire::Ticks start = entry.start != 0 ? entry.start : writer.Now();
  calls->frames[depth] = {start, method.number, roles, entry.cookie, text_end, stack};
  calls->SetDepth(depth + 1);
  return true;
}

void ReportCountedCall(uint32_t triggers, const CallEntry& entry) {
  Stream* const stream = Stream::Live();
  if (stream == nullptr || IsInsideWrite(stream)) return;
  const ErrnoKept errno_kept;
  Writer writer;
  if (!writer) return;
  CallStack* calls =
      entry.thread.id == 0 ? &current_thread->calls : stream->calls().FindVirtual(entry.thread.id);
  const bool is_admitted = calls == nullptr;
  if (is_admitted) calls = detail::AdmitVirtualThread(writer, entry.thread);
  if (calls == nullptr) return stream->CountLoss(wire::LossCause::kTooManyThreads, 0);
  AnnounceThread(writer, *calls, entry.thread);
  MeetCounts(triggers, {writer, *calls, entry.caller});
  if (is_admitted) stream->calls().RemoveVirtual(*calls);
}

void ExitCall(TracedMethod& method, const CallExit& exit) {
  const ErrnoKept errno_kept;
  if (Stream* const stream = Stream::Live()) {
    if (IsInsideWrite(stream)) return;
    Writer writer;
    if (writer) PopCall(*stream, &writer, method, exit);
    return;
  }
  // A call that ends during a detachment must not be open when recording resumes.
  Stream* const paused = detail::recent_stream;
  if (paused == nullptr || !paused->IsOfThisProcess() || IsInsideWrite(paused)) return;
  if (exit.virtual_thread != 0 || (current_thread != nullptr && current_thread->stream == paused)) {
    PopCall(*paused, nullptr, method, exit);
  }
}

void EndCallsOfThread() {
  Writer writer;
  if (!writer) return;
  CallStack& calls = current_thread->calls;
  for (uint32_t index = calls.depth(); index-- > 0;) {
    if (calls.frames[index].method != 0)
      EndCall(&writer, calls, index, {.thrown = kThrownAtThreadExit});
  }
}

}  // namespace tailfin::agent
