// The public C API.
#include <tailfin/tailfin.h>

#include <array>

#include "agent/core/stack.hpp"
#include "agent/core/thread_control.hpp"
#include "agent/core/writer.hpp"
#include "agent/levels/level.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::agent {
namespace {

static_assert(static_cast<int>(TAILFIN_STRING) == static_cast<int>(wire::FieldKind::kString));
static_assert(static_cast<int>(TAILFIN_DURATION) == static_cast<int>(wire::kHasDuration));
static_assert(static_cast<int>(TAILFIN_STACK) == static_cast<int>(wire::kHasStack));

[[gnu::noinline]] bool EmitWithStack(EventType& type, wire::Ticks start, const Value* values,
                                     const void* frame_address) {
  const ErrnoKept errno_kept;
  Writer writer;
  if (!writer) return false;
  Circumstances circumstances = writer.TimeSince(type, start);
  circumstances.stack = TakeCallerStack(writer, frame_address);
  return writer.Emit(type, circumstances, values);
}

[[gnu::always_inline]] inline bool Emit(tailfin_type* handle, wire::Ticks start,
                                        const Value* values) {
  auto* const type = reinterpret_cast<EventType*>(handle);
  if (type == nullptr || !type->enabled.load(std::memory_order_relaxed)) return false;
  if ((type->flags & wire::kHasStack) != 0) [[unlikely]] {
    const bool committed = EmitWithStack(*type, start, values, __builtin_frame_address(0));
    asm volatile("");  // A tail call would give up the frame that the walk starts from.
    return committed;
  }
  return type->emit(*type, values, start);
}

std::string_view OrEmpty(const char* text) { return text != nullptr ? text : ""; }

}  // namespace

extern "C" TAILFIN_API tailfin_type* tailfin_define(const char* name, unsigned flags,
                                                    const tailfin_field* fields,
                                                    size_t field_count) {
  const ErrnoKept errno_kept;
  StartForOwnEvents();
  if (field_count > wire::kMaxFields) return nullptr;
  std::array<FieldSpec, wire::kMaxFields> specs;
  for (size_t index = 0; index < field_count; ++index) {
    unsigned kind = 0;
    memcpy(&kind, &fields[index].kind, sizeof kind);  // C allows any value there; C++ does not.
    if (kind > TAILFIN_STRING) return nullptr;
    specs[index] = {OrEmpty(fields[index].name), static_cast<wire::FieldKind>(kind)};
  }
  const TypeSpec spec{OrEmpty(name), "", flags & (TAILFIN_DURATION | TAILFIN_STACK), true};
  return reinterpret_cast<tailfin_type*>(RegisterType(spec, std::span(specs.data(), field_count)));
}

extern "C" TAILFIN_API bool tailfin_emit(tailfin_type* type, const tailfin_value* values) {
  return Emit(type, 0, values);
}

extern "C" TAILFIN_API uint64_t tailfin_now() {
  const Stream* const stream = Stream::Live();
  return stream != nullptr ? stream->Now() : 0;
}

extern "C" TAILFIN_API bool tailfin_emit_since(tailfin_type* type, uint64_t start,
                                               const tailfin_value* values) {
  return start != 0 && Emit(type, start, values);
}

extern "C" TAILFIN_API void tailfin_set_context(uint64_t trace_high, uint64_t trace_low,
                                                uint64_t span) {
  SetRequestContext({trace_high, trace_low, span});
}

extern "C" TAILFIN_API int tailfin_attach(const char* options) {
  const ErrnoKept errno_kept;
  return Attach(OrEmpty(options)).empty() ? 0 : -1;
}

// Not part of the API: `tailfin detach` has a thread of the process call it.
extern "C" TAILFIN_API int tailfin_leave(const char* /*options*/) {
  const ErrnoKept errno_kept;
  Leave();
  return 0;
}

}  // namespace tailfin::agent
