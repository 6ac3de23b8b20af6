#include "tests/scenario/core/recorder.hpp"

#include <csignal>
#include <filesystem>
#include <set>

#include "format/model/loss.hpp"
#include "format/tfin/reader.hpp"

namespace tailfin::testing {
namespace {

class NumberSink final : public model::Sink {
 public:
  void BeginChunk(const model::Chunk&) override { ++result.chunks; }

  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    result.dropped += model::CountDropped(chunk.constants, batch);
    for (const model::EventTable& table : batch.tables) {
      const model::EventType& type = chunk.constants.types[table.type];
      const auto cause = type.name == model::kLossTypeName ? type.FindField("cause") : std::nullopt;
      for (size_t row = 0; cause && row < table.rows(); ++row) {
        result.loss_causes.append(batch.strings[table.field(*cause, row)]).append(";");
      }
      if (const auto number = type.FindField("number")) Add(chunk, batch, table, *number);
    }
  }

  Numbers result;

 private:
  void Add(const model::Chunk& chunk, const model::Batch& batch, const model::EventTable& table,
           size_t field) {
    const auto text = chunk.constants.types[table.type].FindField("text");
    std::vector<int64_t>* numbers = nullptr;
    for (size_t row = 0; row < table.rows(); ++row) {
      if (row == 0 || table.thread(row) != table.thread(row - 1)) {
        const model::Thread& thread = chunk.constants.threads[table.thread(row)];
        numbers = &result.by_thread[thread.name()];
        result.distinct_threads += threads_.emplace(chunk.process.stream, thread.trace_id).second;
      }
      const uint64_t number = table.field(field, row);
      numbers->push_back(static_cast<int64_t>(number));
      const size_t size = number % 4096 == 1 ? 40000 : number % 16 == 2 ? 300 : number % 13;
      result.wrong_texts += text && batch.strings[table.field(*text, row)].size() != size;
    }
    result.count += table.rows();
  }

  std::set<std::pair<uint64_t, uint64_t>> threads_;
};

}  // namespace

bool CountsFromZero(const std::vector<int64_t>& numbers) {
  int64_t expected = 0;
  return std::ranges::all_of(numbers, [&](int64_t number) { return number == expected++; });
}

void Recorder::StartDaemon(const Words& flags) {
  daemon_ = std::make_unique<Child>(Words{BuildPath("bin/tailfind")} + flags, Environment());
  WaitUntil("the daemon listens", [&] { return Tailfin({"daemon", "status"}).status == 0; });
}

void Recorder::KillDaemon() {
  EXPECT_EQ(daemon_->Kill().status, 128 + SIGKILL);
  daemon_.reset();
}

void Recorder::TearDown() {
  if (!daemon_) return;
  daemon_->Signal(SIGCONT);
  daemon_->Signal(SIGTERM);
  const Outcome outcome = daemon_->Finish();
  EXPECT_EQ(outcome.status, 0) << outcome;
}

std::unique_ptr<Child> Recorder::StartEmitter(const std::string& settings, const Words& prefix) {
  auto emitter =
      std::make_unique<Child>(prefix + Words{BuildPath("programs/emitter")},
                              Environment() + Words{"TAILFIN_SETTINGS=--cpu off " + settings,
                                                    "TSAN_OPTIONS=halt_on_error=1"});
  emitter->Ask("ticks 0");
  return emitter;
}

std::string Recorder::DumpToFile(const Words& arguments) {
  MustRun(Words{"dump", "-o", Path("dump.tfin")} + arguments);
  MustRun({"verify", Path("dump.tfin")});
  return Path("dump.tfin");
}

Numbers Recorder::DumpNumbers(const Words& arguments) {
  const File file = File::Open(DumpToFile(arguments));
  NumberSink sink;
  tfin::Read(file, file.Size(), {}, sink);
  for (auto& [thread, numbers] : sink.result.by_thread) {
    if (!std::ranges::is_sorted(numbers)) std::ranges::sort(numbers);
  }
  return std::move(sink.result);
}

std::vector<std::string> Recorder::ChunkFiles() const {
  std::vector<std::string> paths;
  std::error_code evicted;
  for (std::filesystem::recursive_directory_iterator entry(Path("home/repository"), evicted);
       entry != end(entry); entry.increment(evicted)) {
    if (entry->path().extension() == ".tfin") paths.push_back(entry->path());
  }
  std::ranges::sort(paths);
  return paths;
}

std::string Recorder::StateOf(const Child& process) const {
  const std::string list = MustRun({"ls", "--json"});
  const std::string key = R"("state":")";
  const size_t entry = list.find(R"({"pid":)" + process.pid_text() + ',');
  if (entry == std::string::npos) return "";
  const size_t start = list.find(key, entry) + key.size();
  return list.substr(start, list.find('"', start) - start);
}

}  // namespace tailfin::testing
