#include "tools/cli/dumping.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "common/process/procfs.hpp"
#include "format/input/damage_marker.hpp"
#include "format/model/filter.hpp"
#include "format/model/notice.hpp"
#include "format/tfin/loss_chunk.hpp"
#include "format/tfin/reader.hpp"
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

struct OpenedChunk {
  File file;
  uint64_t size;
  model::TimeRange range = model::TimeRange::Empty();
};

struct Part {
  const control::Stream* stream;
  model::TimeRange window;
  std::vector<OpenedChunk> chunks = {};
  model::Loss missing = {model::TimeRange::Empty(), "evicted from the repository"};
};

model::Process ProcessOf(const control::Stream& stream) {
  return {stream.pid(), stream.name(), stream.host(), stream.id(), stream.container()};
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

// Not in TMPDIR, which may be on the very disk that is full.
File InMemory(std::string_view bytes) {
  File file(Descriptor(memfd_create("unwritten", MFD_CLOEXEC)), "what the daemon holds in memory");
  file.Write(bytes);
  return file;
}

// Every chunk is opened before any is read, so that eviction cannot overtake a long dump.
std::vector<Part> OpenParts(DaemonClient& daemon, const control::Reply& reply,
                            const DumpWindow& window, DumpResult& result) {
  RaiseDescriptorLimit();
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
    for (const control::Chunk& chunk : stream.chunks()) {
      const model::TimeRange range{chunk.first_event(), chunk.last_event()};
      result.held.Extend(range);
      if (!range.Overlaps(part.window)) continue;
      if (std::optional<File> file = daemon.OpenChunk(chunk)) {
        part.chunks.push_back({std::move(*file), chunk.size(), range});
      } else {
        part.missing.range.Extend(range);
      }
    }
    if (!stream.open_calls().empty()) {
      part.chunks.push_back({InMemory(stream.open_calls()), stream.open_calls().size()});
    }
  }
  return parts;
}

}  // namespace

DumpResult ReadStreams(DaemonClient& daemon, const control::Reply& reply, const DumpWindow& window,
                       model::Sink& sink) {
  DumpResult result;
  const std::vector<Part> parts = OpenParts(daemon, reply, window, result);
  uint64_t total = 0;
  for (const Part& part : parts) {
    for (const OpenedChunk& chunk : part.chunks) total += chunk.size;
  }
  Progress progress("Dumping", total);
  Tally tally(sink, result);
  uint64_t done = 0;
  for (const Part& part : parts) {
    if (!part.stream->problem().empty()) {
      Tell(fmt::format("the latest events of process {} are missing: {}", part.stream->pid(),
                       part.stream->problem()));
      result.is_incomplete = true;
    }
    const model::Process process = ProcessOf(*part.stream);
    if (!part.missing.range.empty()) tfin::WriteLossChunk(process, part.missing, tally);
    // What an earlier stream says of live objects is out of date once there is a later one.
    const bool follows_another = &part != parts.data() &&
                                 (&part)[-1].stream->pid() == process.pid &&
                                 !(&part)[-1].chunks.empty();
    if (follows_another && part.chunks.empty() && part.stream->ended() == 0 &&
        part.window.to == model::TimeRange().to) {
      NoteEmptiness(process, sink);
    }
    model::FilterSink filter({.window = part.window}, tally);
    for (const auto& [file, size, range] : part.chunks) {
      DamageMarker marker(filter, process, range);
      model::ReadOptions options;
      options.window = part.window;
      options.on_progress = [&](uint64_t offset) { progress.Update(done + offset); };
      options.on_damage = [&, &path = file.path()](const model::Damage& damage) {
        progress.Clear();
        Tell(fmt::format("{} bytes of {} are left out: {}", damage.size, path, damage.reason));
        result.is_damaged = true;
        marker.Note(damage);
      };
      tfin::ReadWithCost(file, size, options, marker, marker.OnCost());
      marker.WriteLosses();
      done += size;
    }
  }
  if (!parts.empty()) result.process = ProcessOf(*parts.back().stream);
  return result;
}

int CommitDump(ExportFile& file, const std::string& path, const DumpResult& result) {
  if (result.events == 0) NoteEmptiness(result.process, file.sink());
  file.Commit();
  Tell(fmt::format(
      "wrote {}: {}{}, {}{}", path, Counted(result.events, "event"),
      result.processes > 1 ? fmt::format(" of {} processes", result.processes) : "",
      FormatBytes(file.size()),
      result.dropped == 0
          ? ""
          : fmt::format("; {} dropped, and `tailfin view losses` says why", result.dropped)));
  if (result.is_incomplete) return static_cast<int>(ExitStatus::kFailed);
  return static_cast<int>(result.is_damaged ? ExitStatus::kCheckFailed : ExitStatus::kOk);
}

}  // namespace tailfin::cli
