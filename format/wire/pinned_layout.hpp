// Fixes the offset and size of everything in shared memory, and the numbers that are stored there.
//
// Agents and daemons of different builds meet, so a change that breaks one of these assertions must
// raise kVersion. Nothing here is for use: the agent includes this file once, to have it checked.
#pragma once

#include <cstddef>

#include "format/wire/fault_area.hpp"
#include "format/wire/layout.hpp"
#include "format/wire/live_objects.hpp"
#include "format/wire/profile.hpp"
#include "format/wire/records.hpp"

namespace tailfin::wire {

// NOLINTBEGIN(bugprone-macro-parentheses, misc-redundant-expression)
#define TAILFIN_PIN(Type, member, offset, size) \
  static_assert(offsetof(Type, member) == (offset) && sizeof(Type::member) == (size))

static_assert(kVersion == 2 && kMagic == 0x6e69666c696174);

static_assert(sizeof(Progress) == 24);
TAILFIN_PIN(Progress, settled, 0, 8);
TAILFIN_PIN(Progress, staged, 8, 8);
TAILFIN_PIN(Progress, staged_serial, 16, 8);

static_assert(sizeof(LossCounter) == 64);
TAILFIN_PIN(LossCounter, events, 0, 8);
TAILFIN_PIN(LossCounter, bytes, 8, 8);
TAILFIN_PIN(LossCounter, events_reported, 16, 24);
TAILFIN_PIN(LossCounter, bytes_reported, 40, 24);

static_assert(sizeof(TriggerState) == 64);
TAILFIN_PIN(TriggerState, key, 0, 8);
TAILFIN_PIN(TriggerState, calls, 8, 8);
TAILFIN_PIN(TriggerState, met, 16, 8);
TAILFIN_PIN(TriggerState, fired, 24, 8);
TAILFIN_PIN(TriggerState, quiet_until, 32, 8);
TAILFIN_PIN(TriggerState, announced_time, 40, 8);
TAILFIN_PIN(TriggerState, announced, 48, 8);
TAILFIN_PIN(TriggerState, acted_on, 56, 8);

static_assert(sizeof(Fault) == 48);
TAILFIN_PIN(Fault, state, 0, 4);
TAILFIN_PIN(Fault, signal, 4, 4);
TAILFIN_PIN(Fault, code, 8, 4);
TAILFIN_PIN(Fault, address, 16, 8);
TAILFIN_PIN(Fault, time, 24, 8);
TAILFIN_PIN(Fault, thread, 32, 8);
TAILFIN_PIN(Fault, stack, 40, 8);

static_assert(sizeof(Geometry::Extent) == 16);
TAILFIN_PIN(Geometry::Extent, offset, 0, 8);
TAILFIN_PIN(Geometry::Extent, capacity, 8, 8);

static_assert(sizeof(Geometry) == 128);
TAILFIN_PIN(Geometry, file_size, 0, 8);
TAILFIN_PIN(Geometry, spans_offset, 8, 8);
TAILFIN_PIN(Geometry, pool_offset, 16, 8);
TAILFIN_PIN(Geometry, pool_size, 24, 8);
TAILFIN_PIN(Geometry, areas, 32, 96);

static_assert(sizeof(Header) == 2496);
TAILFIN_PIN(Header, magic, 0, 8);
TAILFIN_PIN(Header, version, 8, 4);
TAILFIN_PIN(Header, clock, 12, 4);
TAILFIN_PIN(Header, process_name, 16, 16);
TAILFIN_PIN(Header, epoch, 32, 8);
TAILFIN_PIN(Header, stream, 40, 8);
TAILFIN_PIN(Header, is_detached, 48, 4);
TAILFIN_PIN(Header, has_called_exit, 52, 4);
TAILFIN_PIN(Header, takes_expedited_barrier, 56, 4);
TAILFIN_PIN(Header, slots_used, 60, 4);
TAILFIN_PIN(Header, virtual_slots_used, 64, 4);
TAILFIN_PIN(Header, level, 68, 4);
TAILFIN_PIN(Header, hazard, 72, 4);
TAILFIN_PIN(Header, skips_samples, 76, 4);
TAILFIN_PIN(Header, cpu_interval, 80, 8);
TAILFIN_PIN(Header, began, 88, 8);
TAILFIN_PIN(Header, parent_stream, 96, 8);
TAILFIN_PIN(Header, cpu_of_timed_threads, 104, 8);
TAILFIN_PIN(Header, cpu_at_exit, 112, 8);
TAILFIN_PIN(Header, cpu_at_start, 120, 8);
TAILFIN_PIN(Header, doorbell, 128, 4);
TAILFIN_PIN(Header, cpu_at_hand_over, 136, 8);
TAILFIN_PIN(Header, releases, 192, 4);
TAILFIN_PIN(Header, durable_serial, 200, 8);
TAILFIN_PIN(Header, cpu_sums, 208, 48);
TAILFIN_PIN(Header, losses, 256, 320);
TAILFIN_PIN(Header, fault, 576, 48);
TAILFIN_PIN(Header, triggers, 640, 1024);
TAILFIN_PIN(Header, geometry, 1664, 128);
TAILFIN_PIN(Header, ready, 1792, 48);
TAILFIN_PIN(Header, abort_message, 1840, 640);
TAILFIN_PIN(Header, out_of_memory_at, 2480, 8);

TAILFIN_PIN(CpuSums, weighed, 0, 24);
TAILFIN_PIN(CpuSums, unweighed, 24, 8);
TAILFIN_PIN(CpuSums, reported, 32, 8);
TAILFIN_PIN(CpuSums, has_begun, 40, 8);

static_assert(sizeof(OpenCall) == 32);
TAILFIN_PIN(OpenCall, start, 0, 8);
TAILFIN_PIN(OpenCall, method, 8, 4);
TAILFIN_PIN(OpenCall, roles, 12, 4);
TAILFIN_PIN(OpenCall, cookie, 16, 4);
TAILFIN_PIN(OpenCall, text_end, 20, 4);
TAILFIN_PIN(OpenCall, stack, 24, 8);

static_assert(sizeof(ThreadSlot) == 64);
TAILFIN_PIN(ThreadSlot, busy, 0, 16);
TAILFIN_PIN(ThreadSlot, state, 16, 4);
TAILFIN_PIN(ThreadSlot, depth, 20, 4);
TAILFIN_PIN(ThreadSlot, area, 24, 4);
TAILFIN_PIN(ThreadSlot, os_id, 28, 4);
TAILFIN_PIN(ThreadSlot, thread, 32, 8);
TAILFIN_PIN(ThreadSlot, context, 40, 24);

static_assert(sizeof(BlockHeader) == 64);
TAILFIN_PIN(BlockHeader, committed, 0, 4);
TAILFIN_PIN(BlockHeader, size, 4, 4);
TAILFIN_PIN(BlockHeader, slot, 8, 4);
TAILFIN_PIN(BlockHeader, sequence, 12, 4);
TAILFIN_PIN(BlockHeader, thread, 16, 8);
TAILFIN_PIN(BlockHeader, epoch, 24, 8);
TAILFIN_PIN(BlockHeader, drained, 32, 24);

static_assert(sizeof(RecordHeader) == 8);
TAILFIN_PIN(RecordHeader, size, 0, 4);
TAILFIN_PIN(RecordHeader, what, 4, 4);

static_assert(sizeof(DefinitionHeader) == 16);
TAILFIN_PIN(DefinitionHeader, id, 0, 8);
TAILFIN_PIN(DefinitionHeader, numbers, 8, 4);
TAILFIN_PIN(DefinitionHeader, texts, 12, 4);

static_assert(sizeof(RequestContext) == 24);
TAILFIN_PIN(RequestContext, trace_high, 0, 8);
TAILFIN_PIN(RequestContext, trace_low, 8, 8);
TAILFIN_PIN(RequestContext, span, 16, 8);

static_assert(sizeof(CallRecord) == 32);
TAILFIN_PIN(CallRecord, header, 0, 8);
TAILFIN_PIN(CallRecord, start, 8, 8);
TAILFIN_PIN(CallRecord, end, 16, 8);
TAILFIN_PIN(CallRecord, method, 24, 4);
TAILFIN_PIN(CallRecord, text_size, 28, 4);

static_assert(sizeof(CallDetails) == 40);
TAILFIN_PIN(CallDetails, stack, 0, 8);
TAILFIN_PIN(CallDetails, thread, 8, 8);
TAILFIN_PIN(CallDetails, context, 16, 24);

static_assert(sizeof(Frame) == 16);
TAILFIN_PIN(Frame, method_or_address, 0, 8);
TAILFIN_PIN(Frame, line_or_module, 8, 4);

static_assert(sizeof(SampledObject) == 40);
TAILFIN_PIN(SampledObject, time, 0, 8);
TAILFIN_PIN(SampledObject, thread, 8, 8);
TAILFIN_PIN(SampledObject, stack, 16, 8);
TAILFIN_PIN(SampledObject, klass, 24, 8);
TAILFIN_PIN(SampledObject, size, 32, 8);

static_assert(sizeof(LiveObject) == 64);
TAILFIN_PIN(LiveObject, version, 0, 4);
TAILFIN_PIN(LiveObject, object, 8, 40);
TAILFIN_PIN(LiveObject, weight, 48, 8);

static_assert(sizeof(LiveTable) == 64 + (2 << 20));
TAILFIN_PIN(LiveTable, used, 0, 4);
TAILFIN_PIN(LiveTable, frozen_at, 8, 8);
TAILFIN_PIN(LiveTable, entries, 64, 2 << 20);

static_assert(sizeof(CodePlace) == 4);
TAILFIN_PIN(CodePlace, bci, 0, 2);
TAILFIN_PIN(CodePlace, line, 2, 2);

static_assert(sizeof(CellMeaning) == 28);
TAILFIN_PIN(CellMeaning, key, 0, 4);
TAILFIN_PIN(CellMeaning, method, 4, 4);
TAILFIN_PIN(CellMeaning, target, 8, 4);
TAILFIN_PIN(CellMeaning, klass, 12, 4);
TAILFIN_PIN(CellMeaning, place, 16, 4);
TAILFIN_PIN(CellMeaning, loop, 20, 4);
TAILFIN_PIN(CellMeaning, counted, 24, 1);
TAILFIN_PIN(CellMeaning, test, 25, 1);
TAILFIN_PIN(CellMeaning, is_back_edge, 26, 1);

static_assert(sizeof(ProfileCell) == 64);
TAILFIN_PIN(ProfileCell, count, 0, 8);
TAILFIN_PIN(ProfileCell, next, 8, 4);
TAILFIN_PIN(ProfileCell, meaning, 12, 28);
TAILFIN_PIN(ProfileCell, reported, 40, 24);

static_assert(sizeof(ProfileArea) == 64 + (79 << 20));
TAILFIN_PIN(ProfileArea, used, 0, 4);
TAILFIN_PIN(ProfileArea, estimated_until, 8, 8);
TAILFIN_PIN(ProfileArea, partial_until, 16, 8);
TAILFIN_PIN(ProfileArea, every, 24, 4);
TAILFIN_PIN(ProfileArea, read_at, 32, 8);
TAILFIN_PIN(ProfileArea, cells, 64, 64 << 20);
TAILFIN_PIN(ProfileArea, names, 64 + (64 << 20), 15 << 20);

static_assert(sizeof(FaultRecord) == 17088);
TAILFIN_PIN(FaultRecord, state, 0, 4);
TAILFIN_PIN(FaultRecord, pid, 4, 4);
TAILFIN_PIN(FaultRecord, thread, 8, 4);
TAILFIN_PIN(FaultRecord, signal, 12, 4);
TAILFIN_PIN(FaultRecord, code, 16, 4);
TAILFIN_PIN(FaultRecord, depth, 20, 4);
TAILFIN_PIN(FaultRecord, address, 24, 8);
TAILFIN_PIN(FaultRecord, time, 32, 8);
TAILFIN_PIN(FaultRecord, is_truncated, 40, 8);
TAILFIN_PIN(FaultRecord, thread_name, 48, 16);
TAILFIN_PIN(FaultRecord, frames, 64, 16384);
TAILFIN_PIN(FaultRecord, abort_message, 16448, 640);

static_assert(sizeof(FaultArea) == 267824);
TAILFIN_PIN(FaultArea, magic, 0, 8);
TAILFIN_PIN(FaultArea, version, 8, 4);
TAILFIN_PIN(FaultArea, keeps_still, 12, 4);
TAILFIN_PIN(FaultArea, began, 16, 8);
TAILFIN_PIN(FaultArea, process_name, 24, 16);
TAILFIN_PIN(FaultArea, records, 40, 136704);
TAILFIN_PIN(FaultArea, other_threads, 136744, 131080);

#undef TAILFIN_PIN

// A lock inside an atomic would not hold between processes.
static_assert(SpanState::is_always_lock_free && sizeof(SpanState) == 8);
static_assert(kUnitSize == 512 && kUnitsPerSpan == 32 && kMaxBlockSize == 4 << 20);
static_assert(ClaimedBits(2, 2) == 0b1100 && PublishedBit(1) == uint64_t{1} << 33);
static_assert(BlockHeader::kClosed == 0x8000'0000 && kLeastCallArea == 256);
#ifdef __x86_64__
static_assert(Geometry::For(kMinPoolSize) == Geometry{151'269'376,
                                                      2496,
                                                      4096,
                                                      262'144,
                                                      {{{266'240, 4 << 20},
                                                        {4'460'544, 48 << 20},
                                                        {54'792'192, 8 << 20},
                                                        {63'180'800, 2'101'248},
                                                        {65'282'048, 2'101'248},
                                                        {67'383'296, 80 << 20}}}});
#else
static_assert(Geometry::For(kMinPoolSize) == Geometry{151'453'696,
                                                      2496,
                                                      65'536,
                                                      262'144,
                                                      {{{327'680, 4 << 20},
                                                        {4'521'984, 48 << 20},
                                                        {54'853'632, 8 << 20},
                                                        {63'242'240, 2'162'688},
                                                        {65'404'928, 2'162'688},
                                                        {67'567'616, 80 << 20}}}});
#endif

static_assert(kFirstTypeId == 32 && kCallRecordId == 16416 && kNullValue == 0xFFFF);
static_assert(kWithContext == 0x8000'0000 && kWithThread == 0x4000'0000);
static_assert(kNullString == uint64_t{1} << 62 && kStringIdBit == uint64_t{1} << 63);
static_assert(TracedId(1) == 0x1000'0000'0000'0001 && VirtualThreadId(1) == TracedId(1));
static_assert(FieldShape(FieldKind::kLong, Unit::kBytes) == 0x302);
static_assert(kHasDuration == 1 && kHasStack == 2 && kIsSample == 4);
static_assert(kLess == 1 && kEqual == 2 && kGreater == 4);
static_assert(OpenCall::kRecorded == 1 << 16 && OpenCall::kWithin == 1 << 17 &&
              OpenCall::kWithValues == 1 << 18);
static_assert(ThreadSlot::kUnselected == 1 && ThreadSlot::kOutside == 2 &&
              ThreadSlot::kSuspended == 4 && ThreadSlot::kHasContext == 8 &&
              ThreadSlot::kRecheck == 16);
// NOLINTEND(bugprone-macro-parentheses, misc-redundant-expression)

// Whether these enumerators have the numbers from `first` upwards, in this order.
constexpr bool AreNumberedFrom(int first, auto... values) {
  return ((static_cast<int>(values) == first++) && ...);
}

static_assert(AreNumberedFrom(0, ClockKind::kMonotonic, ClockKind::kCycleCounter));
static_assert(AreNumberedFrom(0, Level::kOutside, Level::kPassive, Level::kSampling, Level::kFull));
static_assert(AreNumberedFrom(0, Hazard::kNone, Hazard::kSandbox, Hazard::kSignal, Hazard::kLimit,
                              Hazard::kSanitizer, Hazard::kUnseenThreads));
static_assert(AreNumberedFrom(0, LossCause::kBufferFull, LossCause::kTooLarge,
                              LossCause::kTooManyThreads, LossCause::kNestedTooDeep,
                              LossCause::kCallsTooDeep));
static_assert(AreNumberedFrom(0, Fault::kNone, Fault::kInHandler, Fault::kFatal));
static_assert(AreNumberedFrom(0, FaultRecord::kFree, FaultRecord::kClaimed, FaultRecord::kInHandler,
                              FaultRecord::kFatal));
static_assert(AreNumberedFrom(0, LiveObject::kFree, LiveObject::kYoung, LiveObject::kAlive));
static_assert(AreNumberedFrom(0, Area::kSlots, Area::kCalls, Area::kVirtualSlots,
                              Area::kJavaObjects, Area::kNativeObjects, Area::kProfile));
static_assert(AreNumberedFrom(1, Artifact::kEventType, Artifact::kThread, Artifact::kClassLoader,
                              Artifact::kModule, Artifact::kPackage, Artifact::kClass,
                              Artifact::kMethod, Artifact::kNativeModule, Artifact::kStack,
                              Artifact::kString));
static_assert(AreNumberedFrom(0, FieldKind::kBool, FieldKind::kInt, FieldKind::kLong,
                              FieldKind::kUnsignedInt, FieldKind::kUnsignedLong, FieldKind::kFloat,
                              FieldKind::kDouble, FieldKind::kString, FieldKind::kThread,
                              FieldKind::kClass, FieldKind::kMethod, FieldKind::kByte,
                              FieldKind::kShort, FieldKind::kChar, FieldKind::kUnsignedByte,
                              FieldKind::kUnsignedShort));
static_assert(AreNumberedFrom(0, Unit::kNone, Unit::kNanoseconds, Unit::kTimestamp, Unit::kBytes,
                              Unit::kFraction));
static_assert(AreNumberedFrom(0, FrameKind::kJava, FrameKind::kInterpreted, FrameKind::kCompiled,
                              FrameKind::kInlined, FrameKind::kNative, FrameKind::kVm));
static_assert(AreNumberedFrom(0, Counted::kEntry, Counted::kTaken, Counted::kNotTaken,
                              Counted::kJump, Counted::kDefault, Counted::kCase, Counted::kCall,
                              Counted::kSite, Counted::kClass));
static_assert(AreNumberedFrom(0, TypeTest::kInstanceOf, TypeTest::kCheckCast, TypeTest::kCall));

}  // namespace tailfin::wire
