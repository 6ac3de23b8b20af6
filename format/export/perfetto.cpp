#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "common/base/spool.hpp"
#include "common/base/text.hpp"
#include "format/export/cells.hpp"
#include "format/export/exports.hpp"
#include "format/export/lane.hpp"
#include "format/export/measure.hpp"
#include "format/export/ordered_sink.hpp"
#include "format/model/sample_period.hpp"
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
// Their ids lie above `base`, so that they stay valid beside those of other chunks.
class Interner {
 public:
  Interner(const model::Constants& constants, uint64_t base)
      : constants_(constants),
        base_(base),
        has_method_(constants.methods.count() + 3),
        has_module_(constants.native_modules.count() + 1),
        has_stack_(constants.stacks.count() + 1) {}

  uint64_t next_base() const {
    return base_ + std::max({has_method_.size(), has_module_.size(), has_stack_.size(),
                             event_names_.size(), field_names_.size()});
  }

  uint64_t EventName(const std::string& name, TracePacket& packet) {
    return Name(name, event_names_,
                [&] { return packet.mutable_interned_data()->add_event_names(); });
  }

  uint64_t FieldName(const std::string& name, TracePacket& packet) {
    return Name(name, field_names_,
                [&] { return packet.mutable_interned_data()->add_debug_annotation_names(); });
  }

  uint64_t Stack(Id id, TracePacket& packet) {
    if (has_stack_[id]) return Iid(id);
    has_stack_[id] = true;
    perfetto::InternedData& data = *packet.mutable_interned_data();
    perfetto::Callstack& callstack = *data.add_callstacks();
    callstack.set_iid(Iid(id));
    const model::Stack& stack = constants_.stacks[id];
    if (stack.truncated || stack.frames.empty()) {
      callstack.add_frame_ids(Frame(constants_.methods.count() + (stack.truncated ? 1 : 2), data));
    }
    for (auto frame = stack.frames.rbegin(); frame != stack.frames.rend(); ++frame) {
      callstack.add_frame_ids(Frame(constants_.frames[*frame].method, data));
    }
    return Iid(id);
  }

 private:
  using Names = std::unordered_map<std::string, uint64_t>;

  uint64_t Iid(uint64_t index) const { return base_ + index + 1; }

  static void Fill(uint64_t iid, std::string_view text, perfetto::InternedString* entry) {
    entry->set_iid(iid);
    entry->set_str(ValidUtf8(text));
  }

  template <class AddEntry>
  uint64_t Name(const std::string& name, Names& names, AddEntry add_entry) const {
    const auto [entry, is_new] = names.try_emplace(name, Iid(names.size()));
    if (is_new) Fill(entry->second, name, add_entry());
    return entry->second;
  }

  // The two ids after the last method stand for a missing root and a missing stack.
  uint64_t Frame(Id method, perfetto::InternedData& data) {
    if (has_method_[method]) return Iid(method);
    has_method_[method] = true;
    const Id last = constants_.methods.count();
    const std::string name =
        method <= last ? constants_.MethodName(method)
                       : std::string(method == last + 1 ? kTruncatedFrame : kNoStackFrame);
    Fill(Iid(method), name, data.add_function_names());
    perfetto::Frame& frame = *data.add_frames();
    frame.set_iid(Iid(method));
    frame.set_function_name_id(Iid(method));
    frame.set_mapping_id(
        Mapping(method <= last ? constants_.methods[method].native_module : model::kNone, data));
    return Iid(method);
  }

  uint64_t Mapping(Id module, perfetto::InternedData& data) {
    if (has_module_[module]) return Iid(module);
    has_module_[module] = true;
    // Perfetto puts a slash before each part of a path.
    std::string_view path = constants_.native_modules[module].path;
    if (path.starts_with('/')) path.remove_prefix(1);
    Fill(Iid(module), module == model::kNone ? "[code]" : path, data.add_mapping_paths());
    perfetto::Mapping& mapping = *data.add_mappings();
    mapping.set_iid(Iid(module));
    mapping.add_path_string_ids(Iid(module));
    return Iid(module);
  }

  const model::Constants& constants_;
  uint64_t base_;
  Names event_names_, field_names_;
  std::vector<bool> has_method_, has_module_, has_stack_;
};

// All packets are one sequence, since Perfetto shows the samples of each sequence on tracks of
// their own. Tracks last from chunk to chunk.
class Perfetto final : public OrderedSink {
 public:
  explicit Perfetto(Output& output) : OrderedSink(output), trace_file_(output) {}

  void BeginChunk(const model::Chunk& chunk) override {
    const model::Constants& constants = chunk.constants;
    interner_ = std::make_unique<Interner>(constants, interner_ ? interner_->next_base() : 0);
    thread_tracks_.assign(constants.threads.count() + 1, nullptr);
    plans_.assign(constants.types.count() + 1, {});
    for (Id id = 1; id <= constants.types.count(); ++id) {
      const model::EventType& type = constants.types[id];
      const std::vector<Measure> measures = MeasuresOf(type);
      const auto cpu = std::ranges::find_if(measures, [](const Measure& measure) {
        return measure.is_known && (measure.name == "cpu" || measure.name == "cpu_wall");
      });
      plans_[id] = {IsCounter(type), cpu != measures.end() ? std::optional(*cpu) : std::nullopt,
                    type.name == "jdk.MethodTrace" ? type.FindField("method") : std::nullopt};
    }
    process_key_ =
        fmt::format("{} {} {:?} ", chunk.process.pid, chunk.process.stream, chunk.process.host);
    process_track_ = 0;
  }

  void EndChunk(const model::Chunk& chunk) override {
    OrderedSink::EndChunk(chunk);
    SpoolSamples();
  }

  // Perfetto counts samples, so each is written once for each period that it weighs. It sorts the
  // packets itself.
  void Finish() override {
    const Nanos period = period_.Choose();
    uint64_t before = 0;
    for (const Spool::Place place : spooled_) {
      samples_.resize(place.size / sizeof(CpuSample));
      std::memcpy(samples_.data(), spool_.Read(place).data(), place.size);
      for (const CpuSample& sample : samples_) {
        perfetto::PerfSample& message = *AddPacket(sample.time).mutable_perf_sample();
        message.set_pid(sample.pid);
        message.set_tid(sample.tid);
        message.set_callstack_iid(sample.stack);
        const std::string bytes = trace_.SerializeAsString();
        trace_.Clear();
        uint64_t copies = model::PeriodsIn(before, sample.weight, period);
        before += sample.weight;
        for (; copies > 0; --copies) trace_file_.Write(bytes);
      }
    }
  }

 private:
  struct CpuSample {
    Nanos time;
    Nanos weight;
    uint64_t stack;
    uint32_t pid;
    uint32_t tid;
  };

  struct Plan {
    bool is_counter = false;
    std::optional<Measure> cpu;
    std::optional<size_t> name_field;
  };

  void Append(const Event& event, std::string& out) override {
    if (process_track_ == 0) BeginProcess(event);
    const Plan& plan = plans_[event.table.type];
    if (plan.is_counter) {
      AddCounters(event);
    } else if (plan.cpu &&
               plan.cpu->Includes(event.chunk.constants, event.strings, event.table, event.row)) {
      HoldSample(event, *plan.cpu);
    } else {
      AddSlice(event, plan);
    }
    trace_.AppendToString(&out);
    trace_.Clear();
  }

  // The sample itself waits until all are known, and the period with them.
  void HoldSample(const Event& event, const Measure& cpu) {
    constexpr Nanos kUnstatedInterval = 10 * model::kMillisecond;
    constexpr size_t kMostHeld = 64 << 10;
    const auto& [chunk, type, strings, table, row] = event;
    TrackOf(event);
    // A sample needs a thread of the kernel's. Those without one go to the process's first.
    const uint64_t os_id = chunk.constants.threads[table.thread(row)].os_id;
    const uint64_t tid = os_id != 0 ? os_id : chunk.process.pid;
    TracePacket& packet = AddPacket(table.start(row));
    const uint64_t stack = interner_->Stack(table.stack(row), packet);
    if (!packet.has_interned_data()) trace_.mutable_packet()->RemoveLast();
    const Nanos weight = cpu.Weight(table, row) * (cpu.has_weight() ? 1 : kUnstatedInterval);
    period_.Add(weight, chunk.constants, table.stack(row));
    samples_.push_back(
        {table.start(row), weight, stack, chunk.process.pid, static_cast<uint32_t>(tid)});
    if (samples_.size() == kMostHeld) SpoolSamples();
  }

  void SpoolSamples() {
    if (samples_.empty()) return;
    spooled_.push_back(spool_.Write(
        {reinterpret_cast<const char*>(samples_.data()), samples_.size() * sizeof(CpuSample)}));
    samples_.clear();
  }

  TracePacket& AddPacket(std::optional<Nanos> time = std::nullopt) {
    TracePacket& packet = *trace_.add_packet();
    packet.set_trusted_packet_sequence_id(kSequence);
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

  void BeginProcess(const Event& event) {
    if (tracks_.empty()) {
      AddPacket().set_sequence_flags(TracePacket::SEQ_INCREMENTAL_STATE_CLEARED);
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

  static constexpr uint32_t kSequence = 2;  // Perfetto's own service has 1.

  perfetto::Trace trace_;  // The packets of one event.
  Output& trace_file_;
  model::PeriodChooser period_;
  std::vector<CpuSample> samples_;
  Spool spool_;
  std::vector<Spool::Place> spooled_;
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
