#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "common/base/text.hpp"
#include "format/export/cells.hpp"
#include "format/export/exports.hpp"
#include "format/export/lane.hpp"
#include "format/export/measure.hpp"
#include "format/export/ordered_sink.hpp"
#include "proto/perfetto.pb.h"

namespace tailfin::exports {
namespace {

using model::FieldKind;
using model::Id;
using model::Nanos;
using perfetto::TracePacket;
using perfetto::TrackEvent;

// A slice that fits none of a thread's first lanes gets a track to itself.
constexpr size_t kMaxLanes = 64;

struct Track {
  uint64_t uuid = 0;
  std::string name;
  std::vector<Lane> lanes;
};

// Facts about a process that come as numbers alone, such as its memory and CPU use.
bool IsCounter(const model::EventType& type) {
  return !type.has_duration && !type.has_stack && type.thread_field.empty() &&
         !type.fields.empty() && std::all_of(type.fields.begin(), type.fields.end(), IsNumeric);
}

// The names and stacks that one chunk's packets refer to. Each goes into the first that needs it.
class Interner {
 public:
  explicit Interner(const model::Constants& constants)
      : constants_(constants),
        has_method_(constants.methods.count() + 3),
        has_module_(constants.native_modules.count() + 1),
        has_stack_(constants.stacks.count() + 1) {}

  uint64_t EventName(const std::string& name, TracePacket& packet) {
    return Name(name, event_names_,
                [&] { return packet.mutable_interned_data()->add_event_names(); });
  }

  uint64_t FieldName(const std::string& name, TracePacket& packet) {
    return Name(name, field_names_,
                [&] { return packet.mutable_interned_data()->add_debug_annotation_names(); });
  }

  uint64_t Stack(Id id, TracePacket& packet) {
    if (has_stack_[id]) return id + 1;
    has_stack_[id] = true;
    perfetto::InternedData& data = *packet.mutable_interned_data();
    perfetto::Callstack& callstack = *data.add_callstacks();
    callstack.set_iid(id + 1);
    const model::Stack& stack = constants_.stacks[id];
    if (stack.truncated || stack.frames.empty()) {
      callstack.add_frame_ids(Frame(constants_.methods.count() + (stack.truncated ? 1 : 2), data));
    }
    for (auto frame = stack.frames.rbegin(); frame != stack.frames.rend(); ++frame) {
      callstack.add_frame_ids(Frame(constants_.frames[*frame].method, data));
    }
    return id + 1;
  }

 private:
  using Names = std::unordered_map<std::string, uint64_t>;

  static void Fill(uint64_t iid, std::string_view text, perfetto::InternedString* entry) {
    entry->set_iid(iid);
    entry->set_str(ValidUtf8(text));
  }

  template <class AddEntry>
  static uint64_t Name(const std::string& name, Names& names, AddEntry add_entry) {
    const auto [entry, is_new] = names.try_emplace(name, names.size() + 1);
    if (is_new) Fill(entry->second, name, add_entry());
    return entry->second;
  }

  // The two ids after the last method stand for a missing root and a missing stack.
  uint64_t Frame(Id method, perfetto::InternedData& data) {
    if (has_method_[method]) return method + 1;
    has_method_[method] = true;
    const Id last = constants_.methods.count();
    const std::string name =
        method <= last ? constants_.MethodName(method)
                       : std::string(method == last + 1 ? kTruncatedFrame : kNoStackFrame);
    Fill(method + 1, name, data.add_function_names());
    perfetto::Frame& frame = *data.add_frames();
    frame.set_iid(method + 1);
    frame.set_function_name_id(method + 1);
    frame.set_mapping_id(
        Mapping(method <= last ? constants_.methods[method].native_module : model::kNone, data));
    return method + 1;
  }

  uint64_t Mapping(Id module, perfetto::InternedData& data) {
    if (has_module_[module]) return module + 1;
    has_module_[module] = true;
    // Perfetto puts a slash before each part of a path.
    std::string_view path = constants_.native_modules[module].path;
    if (path.starts_with('/')) path.remove_prefix(1);
    Fill(module + 1, module == model::kNone ? "[code]" : path, data.add_mapping_paths());
    perfetto::Mapping& mapping = *data.add_mappings();
    mapping.set_iid(module + 1);
    mapping.add_path_string_ids(module + 1);
    return module + 1;
  }

  const model::Constants& constants_;
  Names event_names_, field_names_;
  std::vector<bool> has_method_, has_module_, has_stack_;
};

// Each chunk is a sequence of packets of its own. Tracks last from chunk to chunk.
class Perfetto final : public OrderedSink {
 public:
  using OrderedSink::OrderedSink;

  void BeginChunk(const model::Chunk& chunk) override {
    const model::Constants& constants = chunk.constants;
    interner_ = std::make_unique<Interner>(constants);
    thread_tracks_.assign(constants.threads.count() + 1, nullptr);
    plans_.assign(constants.types.count() + 1, {});
    for (Id id = 1; id <= constants.types.count(); ++id) {
      const model::EventType& type = constants.types[id];
      const auto measure = MeasureOf(type);
      plans_[id] = {IsCounter(type), measure && measure->rank == 0,
                    type.name == "jdk.MethodTrace" ? type.FindField("method") : std::nullopt};
    }
    process_key_ =
        fmt::format("{} {} {:?} ", chunk.process.pid, chunk.process.stream, chunk.process.host);
    process_track_ = 0;
  }

 private:
  struct Plan {
    bool is_counter = false;
    bool is_cpu_sample = false;
    std::optional<size_t> name_field;
  };

  void Append(const Event& event, std::string& out) override {
    if (process_track_ == 0) BeginSequence(event);
    const Plan& plan = plans_[event.table.type];
    const model::Thread& thread = event.chunk.constants.threads[event.table.thread(event.row)];
    if (plan.is_counter) {
      AddCounters(event);
    } else if (plan.is_cpu_sample && thread.os_id != 0) {
      TrackOf(event);
      TracePacket& packet = AddPacket(event.table.start(event.row));
      perfetto::PerfSample& sample = *packet.mutable_perf_sample();
      sample.set_pid(event.chunk.process.pid);
      sample.set_tid(thread.os_id);
      sample.set_callstack_iid(interner_->Stack(event.table.stack(event.row), packet));
    } else {
      AddSlice(event, plan);
    }
    trace_.AppendToString(&out);
    trace_.Clear();
  }

  TracePacket& AddPacket(std::optional<Nanos> time = std::nullopt) {
    TracePacket& packet = *trace_.add_packet();
    packet.set_trusted_packet_sequence_id(sequence_);
    if (time) {
      packet.set_timestamp(std::max<Nanos>(*time, 0));
      packet.set_sequence_flags(TracePacket::SEQ_NEEDS_INCREMENTAL_STATE);
    }
    return packet;
  }

  perfetto::TrackDescriptor& Describe(uint64_t uuid) {
    perfetto::TrackDescriptor& descriptor = *AddPacket().mutable_track_descriptor();
    descriptor.set_uuid(uuid);
    return descriptor;
  }

  perfetto::TrackDescriptor& DescribeChild(uint64_t uuid, uint64_t parent, std::string_view name) {
    perfetto::TrackDescriptor& descriptor = Describe(uuid);
    descriptor.set_parent_uuid(parent);
    descriptor.set_name(ValidUtf8(name));
    return descriptor;
  }

  void BeginSequence(const Event& event) {
    ++sequence_;
    AddPacket().set_sequence_flags(TracePacket::SEQ_INCREMENTAL_STATE_CLEARED);
    if (sequence_ == kFirstSequence) {
      // Perfetto counts in boot time. This says that ours is the time of day.
      using Clock = perfetto::ClockSnapshot::Clock;
      perfetto::ClockSnapshot& snapshot = *AddPacket().mutable_clock_snapshot();
      for (const auto id : {Clock::BOOTTIME, Clock::REALTIME}) {
        Clock& clock = *snapshot.add_clocks();
        clock.set_clock_id(id);
        clock.set_timestamp(std::max<Nanos>(event.table.start(event.row), 0));
      }
    }
    Track& track = tracks_[process_key_];
    if (track.uuid == 0) {
      perfetto::ProcessDescriptor& process = *Describe(track.uuid = ++last_uuid_).mutable_process();
      process.set_pid(static_cast<int32_t>(event.chunk.process.pid));
      process.set_process_name(ValidUtf8(event.chunk.process.name));
    }
    process_track_ = track.uuid;
  }

  Track& TrackOf(const Event& event) {
    const Id id = event.table.thread(event.row);
    if (thread_tracks_[id] != nullptr) return *thread_tracks_[id];
    const model::Thread& thread = event.chunk.constants.threads[id];
    const bool is_real = thread.os_id != 0 && !thread.is_virtual;
    const std::string name = id == model::kNone ? "Events" : thread.name();
    Track& track =
        tracks_[process_key_ + (is_real ? fmt::format("tid {}", thread.os_id)
                                        : fmt::format("thread {} {}", thread.java_id, name))];
    const bool is_new = track.uuid == 0;
    if (is_new) track.lanes.emplace_back(track.uuid = ++last_uuid_);
    if (is_real && (is_new || track.name != name)) {
      perfetto::ThreadDescriptor& descriptor = *Describe(track.uuid).mutable_thread();
      descriptor.set_pid(static_cast<int32_t>(event.chunk.process.pid));
      descriptor.set_tid(static_cast<int64_t>(thread.os_id));
      descriptor.set_thread_name(ValidUtf8(name));
    } else if (is_new) {
      DescribeChild(track.uuid, process_track_, name);
    }
    track.name = name;
    return *(thread_tracks_[id] = &track);
  }

  uint64_t LaneFor(Track& track, Nanos start, Nanos end) {
    for (Lane& lane : track.lanes) {
      if (lane.TryAdd(start, end)) return lane.track();
    }
    DescribeChild(++last_uuid_, track.uuid, track.name);
    if (track.lanes.size() < kMaxLanes) track.lanes.emplace_back(last_uuid_).TryAdd(start, end);
    return last_uuid_;
  }

  void AddSlice(const Event& event, const Plan& plan) {
    const auto& [chunk, type, strings, table, row] = event;
    const bool is_instant = table.duration(row) == 0;
    Track& track = TrackOf(event);
    const uint64_t uuid =
        is_instant ? track.uuid : LaneFor(track, table.start(row), table.end(row));
    TracePacket& packet = AddPacket(table.start(row));
    TrackEvent& begin = *packet.mutable_track_event();
    begin.set_type(is_instant ? TrackEvent::TYPE_INSTANT : TrackEvent::TYPE_SLICE_BEGIN);
    begin.set_track_uuid(uuid);
    const auto name = plan.name_field
                          ? CellText(type.fields[*plan.name_field],
                                     table.field(*plan.name_field, row), chunk.constants, strings)
                          : std::nullopt;
    begin.set_name_iid(interner_->EventName(name ? *name : type.name, packet));
    if (table.stack(row) != model::kNone)
      begin.set_callstack_iid(interner_->Stack(table.stack(row), packet));
    for (size_t index = 0; index < type.fields.size(); ++index) AddField(event, index, packet);
    if (is_instant) return;
    TrackEvent& end = *AddPacket(table.end(row)).mutable_track_event();
    end.set_type(TrackEvent::TYPE_SLICE_END);
    end.set_track_uuid(uuid);
  }

  void AddField(const Event& event, size_t index, TracePacket& packet) {
    const model::Field& field = event.type.fields[index];
    const uint64_t cell = event.table.field(index, event.row);
    const auto number = IsNumeric(field) ? CellNumber(field, cell) : std::nullopt;
    const auto text =
        number ? std::nullopt : CellText(field, cell, event.chunk.constants, event.strings);
    if (!number && !text) return;
    perfetto::DebugAnnotation& annotation = *packet.mutable_track_event()->add_debug_annotations();
    annotation.set_name_iid(interner_->FieldName(field.name, packet));
    if (!number) {
      annotation.set_string_value(ValidUtf8(text.value_or("")));
    } else if (field.kind == FieldKind::kBool) {
      annotation.set_bool_value(cell != 0);
    } else if (field.kind > FieldKind::kLong) {
      annotation.set_double_value(*number);
    } else if (field.is_unsigned) {
      annotation.set_uint_value(cell);
    } else {
      annotation.set_int_value(static_cast<int64_t>(cell));
    }
  }

  void AddCounters(const Event& event) {
    using Counter = perfetto::CounterDescriptor;
    for (size_t index = 0; index < event.type.fields.size(); ++index) {
      const model::Field& field = event.type.fields[index];
      const std::optional<double> value = CellNumber(field, event.table.field(index, event.row));
      if (!value) continue;
      const std::string name = event.type.name + '.' + field.name;
      Track& track = tracks_[process_key_ + "counter " + name];
      if (track.uuid == 0) {
        DescribeChild(track.uuid = ++last_uuid_, process_track_, name)
            .mutable_counter()
            ->set_unit(field.unit == model::Unit::kBytes         ? Counter::UNIT_SIZE_BYTES
                       : field.unit == model::Unit::kNanoseconds ? Counter::UNIT_TIME_NS
                                                                 : Counter::UNIT_UNSPECIFIED);
      }
      TrackEvent& counter = *AddPacket(event.table.start(event.row)).mutable_track_event();
      counter.set_type(TrackEvent::TYPE_COUNTER);
      counter.set_track_uuid(track.uuid);
      counter.set_double_counter_value(*value);
    }
  }

  static constexpr uint32_t kFirstSequence = 2;  // Perfetto's own service has 1.

  perfetto::Trace trace_;  // The packets of one event.
  uint32_t sequence_ = kFirstSequence - 1;
  uint64_t last_uuid_ = 0;
  std::unordered_map<std::string, Track> tracks_;

  // Of the chunk.
  std::unique_ptr<Interner> interner_;
  std::vector<Plan> plans_;
  std::vector<Track*> thread_tracks_;
  std::string process_key_;
  uint64_t process_track_ = 0;
};

}  // namespace

std::unique_ptr<model::Sink> MakePerfetto(Output& output) {
  return std::make_unique<Perfetto>(output);
}

}  // namespace tailfin::exports
