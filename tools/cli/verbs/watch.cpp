#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <map>

#include "common/base/text.hpp"
#include "format/export/exports.hpp"
#include "tools/analysis/hot_methods.hpp"
#include "tools/analysis/losses.hpp"
#include "tools/analysis/tee.hpp"
#include "tools/cli/dumping.hpp"
#include "tools/cli/input.hpp"
#include "tools/cli/listed_chunks.hpp"
#include "tools/cli/signals.hpp"
#include "tools/cli/targets.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

constexpr size_t kStackDepth = 5;
constexpr size_t kRowsInLog = 15;
constexpr model::Nanos kShortestInterval = 10 * model::kMillisecond;

void ReadChunks(const File& file, uint64_t begin, uint64_t end, uint64_t first_offset,
                model::TimeRange window, model::Sink& sink) {
  model::ReadOptions options;
  options.window = window;
  options.on_damage = [&](const model::Damage& damage) {
    if (damage.offset < first_offset) return;
    Tell(fmt::format("{} bytes of {} are left out: {}", damage.size, file.path(), damage.reason));
  };
  tfin::ReadBetween(file, begin, end, options, sink, first_offset);
}

// Files only grow, and a merge keeps their bytes, so a position in each tells what is new. Times
// could not: an event is written when it ends, which may be long after it began.
class Follower {
 public:
  // With no sink, only notes how far the chunks reach.
  void Advance(DaemonClient& daemon, const control::Reply& reply, model::Sink* sink) {
    std::map<uint64_t, uint64_t> positions;
    bool has_missed = false;
    for (const control::Stream& stream : reply.streams()) {
      model::Nanos& seen_until = seen_until_[stream.id()];
      has_missed |= stream.evicted_events() > 0 && stream.evicted_until() > seen_until;
      seen_until = std::max(seen_until, stream.evicted_until());
      tfin::ChunkLocator locator = MakeLocator(daemon, stream);
      for (int index = 0; index < stream.chunks_size(); ++index) {
        const control::Chunk& chunk = stream.chunks(index);
        const uint64_t id = locator.IdOf(index);
        positions[id] = chunk.size();
        seen_until = std::max(seen_until, chunk.last_event());
        if (sink == nullptr || chunk.size() <= positions_[id]) continue;
        const auto located = locator.Locate(index);
        if (located) ReadNew(*located, chunk.size(), id, *sink);
        has_missed |= !located;
      }
    }
    positions_ = std::move(positions);
    if (has_missed && sink != nullptr) {
      Tell("events were evicted before they could be shown; give the daemon a larger --budget");
    }
  }

 private:
  // Behind what has been read of the file may lie chunks that were seen while they had files of
  // their own.
  void ReadNew(const tfin::ChunkLocator::Located& located, uint64_t size, uint64_t first_id,
               model::Sink& sink) {
    const File& file = *located.file;
    const uint64_t end = located.begin + size;
    uint64_t begin = located.begin;
    uint64_t first_new = begin + positions_[first_id];
    for (const tfin::ChunkSpan& span : tfin::ListChunks(file, first_new, end)) {
      const auto seen = positions_.find(span.id);
      if (seen == positions_.end() || span.id == first_id) continue;
      if (first_new < span.begin) ReadChunks(file, begin, span.begin, first_new, {}, sink);
      begin = span.begin;
      first_new = begin + seen->second;
    }
    if (first_new < end) ReadChunks(file, begin, end, first_new, {}, sink);
  }

  std::map<uint64_t, uint64_t> positions_;       // By the id of a file's first chunk.
  std::map<uint64_t, model::Nanos> seen_until_;  // By stream.
};

class Watch final : public Verb {
 public:
  void Declare(Options options) override {
    targets_.Declare(options);
    filters_.DeclareEvents(options);
    options.AddFlag("--json", "Stream events, one JSON object a line", json_);
    options.AddDuration({"--interval", "DURATION", "How often to look; 1s, or 200ms for events"},
                        interval_);
    options.AddDuration({"--last", "DURATION", "How far back hot methods reach; 10s"}, last_);
    options.AddDuration({"--duration", "DURATION", "Stop after this long"}, duration_);
    options.SetExamples(
        "  tailfin watch 4242                           its hottest methods, as they change\n"
        "  tailfin watch 4242 --events 'app.*' --json   its events, from now on");
  }

  int Run() override {
    targets_.Check();
    const std::string subject = (targets_.only_pid() != 0 ? "process " : "") + targets_.Format();
    const model::Filter filter = filters_.MakeFilter();
    const bool streams_events = json_ || filter.type;
    const model::Nanos interval = std::max(
        interval_.value_or((streams_events ? 200 : 1000) * model::kMillisecond), kShortestInterval);
    StandardOutput output;
    const auto printer =
        json_ ? exports::MakeJsonLines(output) : exports::MakePlainText(output, kStackDepth);
    model::FilterSink filtered(filter, *printer);

    DaemonClient daemon = targets_.Connect();
    control::Reply reply = Flush(daemon);
    Follower follower;
    follower.Advance(daemon, reply, nullptr);
    const HeldSignals signals;
    const auto began = std::chrono::steady_clock::now();
    if (!HasEnded(reply)) Tell(fmt::format("watching {}; Ctrl-C stops", subject));
    for (bool is_last = false;; reply = Flush(daemon)) {
      streams_events ? follower.Advance(daemon, reply, &filtered) : ShowHotMethods(daemon, reply);
      FlushStandardOutput();
      if (is_last || HasEnded(reply)) break;
      const model::Nanos left =
          duration_.value_or(INT64_MAX) - (std::chrono::steady_clock::now() - began).count();
      const auto signal = signals.Take(std::clamp<model::Nanos>(left, 0, interval));
      is_last = left <= interval || (signal && signal->si_signo != SIGCHLD);
    }
    if (HasEnded(reply)) {
      Tell(fmt::format("{} is no longer recorded; `tailfin dump {} -o FILE` saves its history",
                       subject, targets_.Format()));
    }
    return 0;
  }

 private:
  control::Reply Flush(DaemonClient& daemon) const {
    control::Reply reply = targets_.Flush(daemon, false);
    if (reply.streams().empty()) {
      throw Error(fmt::format("process {0} is not recorded; `tailfin attach {0}` begins",
                              targets_.Format()));
    }
    return reply;
  }

  static bool HasEnded(const control::Reply& reply) {
    return std::ranges::none_of(reply.streams(), IsLive);
  }

  // Starts afresh each time, so that memory does not grow however long it runs.
  void ShowHotMethods(DaemonClient& daemon, const control::Reply& reply) const {
    const control::Stream& newest = *reply.streams().rbegin();
    const model::Nanos last = last_.value_or(10 * model::kSecond);
    DumpWindow lately{.last = last};
    lately.CountBackFromLastOf(reply);
    const model::TimeRange window = lately.range;
    analysis::Dictionary dictionary;
    analysis::Profile profile(dictionary);
    analysis::Losses losses;
    analysis::Tee both({&profile, &losses});
    model::FilterSink recent({.window = window}, both);
    for (const control::Stream& stream : reply.streams()) {
      tfin::ChunkLocator locator = MakeLocator(daemon, stream);
      for (int index = 0; index < stream.chunks_size(); ++index) {
        const control::Chunk& chunk = stream.chunks(index);
        const auto located =
            chunk.last_event() >= window.from ? locator.Locate(index) : std::nullopt;
        if (!located) continue;
        ReadChunks(*located->file, located->begin, located->begin + chunk.size(), 0, window,
                   recent);
      }
    }
    recent.Finish();

    const auto measure = profile.Find("cpu,wall");
    winsize screen{};
    const bool redraws = ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) == 0 && screen.ws_row > 4;
    // Clears the screen, and cuts long lines instead of wrapping them.
    fmt::print("{}{} ({}) at {}, over the last {}: ", redraws ? "\x1b[H\x1b[J\x1b[?7l" : "",
               targets_.only_pid() != 0
                   ? Printable(newest.name())
                   : Counted(std::ranges::count_if(reply.streams(), IsLive), "process"),
               targets_.Format(), model::FormatLocal(model::Now(), 0), model::FormatDuration(last));
    if (measure) {
      PrintTable(dictionary, *measure, profile.sums(*measure),
                 redraws ? screen.ws_row - 4 : kRowsInLog);
    } else {
      fmt::print("no samples; it is idle, or its --cpu is off\n");
    }
    if (!losses.all().empty()) fmt::print("The recording {}.\n", losses.Describe());
    fmt::print("{}", redraws ? "\x1b[?7h" : "\n");
  }

  static void PrintTable(const analysis::Dictionary& dictionary, analysis::MeasureId id,
                         const analysis::Sums& sums, size_t rows) {
    const analysis::Measure& measure = dictionary.measures[id];
    fmt::print("{} {}\n", measure.label, analysis::FormatQuantity(sums.total.weight, measure.unit));
    analysis::Table table =
        HotMethods(dictionary.tree, sums, measure.unit, analysis::NamePattern());
    table.rows.resize(std::min(table.rows.size(), rows));
    StandardOutput output;
    Print(table, analysis::TableStyle::kText, output);
  }

  Targets targets_;
  Input filters_;
  bool json_ = false;
  std::optional<model::Nanos> interval_, last_, duration_;
};

const Registration<Watch> kWatch({"watch", Group::kRecording, 70,
                                  "Show a process's hottest methods or its events, live"});

}  // namespace
}  // namespace tailfin::cli
