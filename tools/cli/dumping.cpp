#include "tools/cli/dumping.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "format/export/sample_facts.hpp"
#include "format/input/damage_marker.hpp"
#include "format/model/filter.hpp"
#include "format/model/notice.hpp"
#include "format/tfin/loss_chunk.hpp"
#include "format/tfin/reader.hpp"
#include "tools/cli/jvm_identity.hpp"
#include "tools/cli/listed_chunks.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/time_option.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class Tally final : public model::Sink {
 public:
  Tally(model::Sink& next, DumpResult& result) : next_(next), result_(result) {}

  void BeginChunk(const model::Chunk& chunk) override {
    pids_.insert(chunk.process.pid);
    result_.processes = pids_.size();
    next_.BeginChunk(chunk);
  }
  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    result_.events += batch.rows();
    result_.dropped += model::CountDropped(chunk.constants, batch);
    CollectNotices(chunk, batch);
    next_.Write(chunk, batch);
  }
  void EndChunk(const model::Chunk& chunk) override { next_.EndChunk(chunk); }

 private:
  void CollectNotices(const model::Chunk& chunk, const model::Batch& batch) {
    constexpr size_t kMaxNotices = 16;
    std::vector<std::string>& notices = result_.notices;
    for (const model::EventTable& table : batch.tables) {
      const model::EventType& type = chunk.constants.types[table.type];
      const auto field =
          type.name == model::NoticeType().name ? type.FindField("message") : std::nullopt;
      if (!field || type.fields[*field].kind != model::FieldKind::kString) continue;
      for (size_t row = 0; row < table.rows() && notices.size() < kMaxNotices; ++row) {
        const std::string_view message = batch.strings[table.field(*field, row)];
        if (std::ranges::count(notices, message) == 0) notices.emplace_back(message);
      }
    }
  }

  model::Sink& next_;
  DumpResult& result_;
  std::set<uint32_t> pids_;
};

constexpr std::string_view kEvicted = "evicted from the repository";

struct WantedChunk {
  int index;  // Among its stream's chunks.
  FilePins::Pin pin;
};

struct Part {
  const control::Stream* stream;
  model::TimeRange window;
  std::vector<WantedChunk> chunks = {};
  model::Loss missing = {model::TimeRange::Empty(), kEvicted};

  bool is_empty() const { return chunks.empty() && stream->open_calls().empty(); }
};

model::TimeRange RangeOf(const control::Chunk& chunk) {
  return {chunk.first_event(), chunk.last_event()};
}

// With no chunk, a file would be no recording, and readers would not know of a stream.
void NoteEmptiness(const model::Process& process, model::Sink& sink) {
  const model::Nanos now = model::Now();
  model::Chunk chunk{process, {now, now}, {}};
  model::Batch batch;
  batch.tables.emplace_back(chunk.constants.types.Add(model::NoticeType()), 1)
      .AddRow({static_cast<uint64_t>(now), 0, model::kNone, model::kNone,
               batch.strings.Add("no event was recorded in this time")});
  sink.BeginChunk(chunk);
  sink.Write(chunk, batch);
  sink.EndChunk(chunk);
}

// Every chunk is pinned before any is read, so that eviction cannot overtake a long dump.
std::vector<Part> OpenParts(DaemonClient& daemon, const control::Reply& reply,
                            const DumpWindow& window, DumpResult& result) {
  FilePins pins;
  std::map<std::pair<uint32_t, uint64_t>, model::Nanos> end_of_process;
  for (const control::Stream& stream : reply.streams()) {
    end_of_process[{stream.pid(), stream.process_start()}] = stream.ended();
  }
  std::vector<Part> parts;
  for (const control::Stream& stream : reply.streams()) {
    Part& part = parts.emplace_back(Part{&stream, window.range});
    if (window.last) {
      const model::Nanos end = end_of_process[{stream.pid(), stream.process_start()}];
      part.window.from = std::min(end != 0 ? end : window.now, window.now) - *window.last;
    }
    if (stream.evicted_events() != 0 && stream.evicted_until() >= part.window.from) {
      if (window.counts_evicted) {
        part.missing.range = {std::min(stream.began(), stream.evicted_until()),
                              stream.evicted_until()};
        part.missing.events = stream.evicted_events();
      } else if (part.window.from != model::TimeRange().from) {
        Tell(
            fmt::format("process {} has no events from before {}; a larger --budget or --keep for "
                        "`tailfin daemon start` keeps more",
                        stream.pid(), FormatTime(stream.evicted_until())));
      }
    }
    tfin::ChunkLocator locator = MakeLocator(daemon, stream);
    for (int index = 0; index < stream.chunks_size(); ++index) {
      const model::TimeRange range = RangeOf(stream.chunks(index));
      result.held.Extend(range);
      if (!range.Overlaps(part.window)) continue;
      if (const auto located = locator.Locate(index)) {
        part.chunks.push_back({index, pins.Hold(*located, stream.chunks(index).size())});
      } else {
        part.missing.range.Extend(range);
      }
    }
  }
  return parts;
}

uint64_t BytesIn(const std::vector<Part>& parts) {
  uint64_t bytes = 0;
  for (const Part& part : parts) {
    bytes += part.stream->open_calls().size();
    for (const WantedChunk& chunk : part.chunks) bytes += part.stream->chunks(chunk.index).size();
  }
  return bytes;
}

class PartReader {
 public:
  PartReader(DaemonClient& daemon, uint64_t total_bytes, model::Sink& sink, DumpResult& result)
      : daemon_(daemon), progress_("Dumping", total_bytes), tally_(sink, result), result_(result) {}

  void Read(Part& part) {
    const control::Stream& stream = *part.stream;
    const model::Process process = ProcessOf(stream);
    if (!part.missing.range.empty()) tfin::WriteLossChunk(process, part.missing, tally_);
    WriteJvmIdentity(daemon_, stream, part.window, tally_);
    tfin::ChunkLocator locator = MakeLocator(daemon_, stream);
    model::Loss overtaken{model::TimeRange::Empty(), kEvicted};
    for (WantedChunk& wanted : part.chunks) {
      const control::Chunk& chunk = stream.chunks(wanted.index);
      const FilePins::Pin pin = std::exchange(wanted.pin, nullptr);  // The disk gets its room back.
      if (const auto located = pin ? std::optional(pin()) : locator.Locate(wanted.index)) {
        ReadFile(part, *located->file, located->begin, chunk.size(), RangeOf(chunk));
      } else {
        overtaken.range.Extend(RangeOf(chunk));
      }
    }
    if (!overtaken.range.empty()) tfin::WriteLossChunk(process, overtaken, tally_);
    if (stream.open_calls().empty()) return;
    File unwritten = MakeFileInMemory("what the daemon holds in memory");
    unwritten.Write(stream.open_calls());
    ReadFile(part, unwritten, 0, stream.open_calls().size(), model::TimeRange::Empty());
  }

 private:
  void ReadFile(const Part& part, const File& file, uint64_t begin, uint64_t size,
                model::TimeRange range) {
    model::FilterSink filter({.window = part.window}, tally_);
    DamageMarker marker(filter, ProcessOf(*part.stream), range);
    model::ReadOptions options;
    options.window = part.window;
    options.settings = ProcessOf(*part.stream).settings;
    options.on_progress = [&](uint64_t offset) { progress_.Update(done_ + offset - begin); };
    options.on_damage = [&](const model::Damage& damage) {
      progress_.Clear();
      Tell(fmt::format("{} bytes of {} are left out: {}", damage.size, file.path(), damage.reason));
      result_.is_damaged = true;
      marker.Note(damage);
    };
    tfin::ReadBetween(file, begin, begin + size, options, marker, 0, marker.OnCost());
    marker.WriteLosses();
    done_ += size;
  }

  DaemonClient& daemon_;
  Progress progress_;
  Tally tally_;
  DumpResult& result_;
  uint64_t done_ = 0;
};

}  // namespace

void DumpWindow::CountBackFromLastOf(const control::Reply& reply) {
  model::Nanos end = 0;
  for (const control::Stream& stream : reply.streams())
    end = std::max(end, stream.ended() != 0 ? std::min(stream.ended(), now) : now);
  if (const auto length = std::exchange(last, std::nullopt)) range.from = end - *length;
}

DumpResult ReadStreams(DaemonClient& daemon, const control::Reply& reply, const DumpWindow& window,
                       model::Sink& sink) {
  DumpResult result;
  std::vector<Part> parts = OpenParts(daemon, reply, window, result);
  exports::SampleFacts facts(sink);
  PartReader reader(daemon, BytesIn(parts), facts, result);
  for (Part& part : parts) {
    const control::Stream& stream = *part.stream;
    if (!stream.problem().empty()) {
      Tell(fmt::format("the latest events of process {} are missing: {}", stream.pid(),
                       stream.problem()));
      result.is_incomplete = true;
    }
    reader.Read(part);
    // What an earlier stream says of live objects is out of date once there is a later one.
    const bool follows_another = &part != parts.data() &&
                                 (&part)[-1].stream->pid() == stream.pid() &&
                                 !(&part)[-1].is_empty();
    if (follows_another && part.is_empty() && stream.ended() == 0 &&
        part.window.to == model::TimeRange().to) {
      NoteEmptiness(ProcessOf(stream), sink);
    }
  }
  if (!parts.empty()) result.process = ProcessOf(*parts.back().stream);
  return result;
}

std::string ExplainMissingRecording(DaemonClient& daemon, pid_t pid) {
  if (daemon.Status().has_evicted_no_process()) {
    return pid == 0 ? "nothing has been recorded; `tailfin attach PID` begins"
                    : fmt::format("process {} has not been recorded; `tailfin ls` shows which have",
                                  pid);
  }
  const control::Reply list = daemon.List(pid);
  for (const control::Snapshot& snapshot : list.snapshots()) {
    if (pid == 0 || snapshot.stream().pid() != static_cast<uint32_t>(pid)) continue;
    return fmt::format(
        "the recording of process {} has been evicted; `tailfin dump s{}` saves its snapshot", pid,
        snapshot.number());
  }
  return fmt::format(
      "the daemon holds no recording{}; if there was one, --budget or --keep has evicted it, and "
      "`tailfin ls` shows what is left",
      pid == 0 ? "" : fmt::format(" of process {}", pid));
}

control::Reply OpenSnapshot(DaemonClient& daemon, uint64_t number, DumpWindow& window) {
  control::Request request;
  request.set_snapshot(number);
  control::Reply reply = daemon.Call(request);
  const control::Snapshot& snapshot = reply.snapshots(0);
  if (!snapshot.is_complete()) {
    Tell(fmt::format("s{} goes on until {}; a dump after that has all of it", number,
                     FormatTime(snapshot.to())));
  }
  const model::Nanos ended = snapshot.stream().ended();
  const model::Nanos end = std::min(ended != 0 ? ended : window.now, snapshot.to());
  if (const auto last = std::exchange(window.last, std::nullopt)) window.range.from = end - *last;
  window.range = {std::max(window.range.from, snapshot.from()),
                  std::min(window.range.to, snapshot.to())};
  *reply.add_streams() = snapshot.stream();
  return reply;
}

int CommitDump(ExportFile& file, const DumpResult& result) {
  if (result.events == 0) NoteEmptiness(result.process, file.sink());
  file.Commit();
  Tell(fmt::format(
      "wrote {}: {}{}, {}{}", file.name(), Counted(result.events, "event"),
      result.processes > 1 ? fmt::format(" of {} processes", result.processes) : "",
      FormatBytes(file.size()),
      result.dropped == 0
          ? ""
          : fmt::format("; {} dropped, and `tailfin view losses` says why", result.dropped)));
  file.TellOfFirstProblem();
  if (result.is_incomplete) return static_cast<int>(ExitStatus::kFailed);
  return static_cast<int>(result.is_damaged ? ExitStatus::kCheckFailed : ExitStatus::kOk);
}

}  // namespace tailfin::cli
