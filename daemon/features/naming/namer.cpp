#include "daemon/features/naming/namer.hpp"

#include <future>
#include <map>

#include "common/process/symbols/process_symbols.hpp"
#include "common/process/symbols/slow_files.hpp"
#include "daemon/ingest/chunk_series.hpp"
#include "daemon/runtime/log.hpp"
#include "daemon/runtime/worker_pool.hpp"

namespace tailfin::daemon {
namespace {

using namespace std::chrono_literals;

symbols::ModuleName NameOfModule(OpenChunk& chunk, model::Id id) {
  const model::NativeModule& module = chunk.constants().native_modules[id];
  return {module.path, module.build_id, module.trace_id, chunk.module_times()[id]};
}

class Namer final : public Contributor {
 public:
  explicit Namer(symbols::TargetFiles files);

  void Contribute(ChunkSeries& series, Phase phase) override;
  bool IsBusy() const override;
  void HoldProgram();
  std::shared_ptr<Contributor> ForDumpOnlyChunk() override {
    return std::make_shared<Namer>(files_);
  }

 private:
  struct Question {
    symbols::ModuleName module;
    std::shared_ptr<const symbols::Module> opened;  // Null if it has to be found by its name.
    std::vector<model::Id> frames;
    std::vector<uint64_t> addresses;
    std::vector<std::vector<symbols::SourceFrame>> answers;
  };
  using Questions = std::map<model::Id, Question>;  // By native module.

  Questions CollectQuestions(OpenChunk& chunk);
  void HoldNewModules(OpenChunk& chunk);
  void NameFrames(ChunkSeries& series, Phase phase);
  void StartLookup(Questions questions);
  void FinishLookup(ChunkSeries& series, std::chrono::steady_clock::time_point deadline);
  void AddSymbol(OpenChunk& chunk, model::Id frame, const std::vector<symbols::SourceFrame>& names);

  const symbols::TargetFiles files_;
  std::shared_ptr<symbols::ProcessSymbols> symbols_;
  std::future<Questions> lookup_;
  std::future<void> holding_;
  std::chrono::steady_clock::time_point lookup_start_;
  uint64_t lookup_generation_ = 0;
  bool lookup_has_questions_ = false;
  bool holds_modules_ = false;

  // About the open chunk.
  uint64_t generation_ = 0;
  model::Id frames_asked_ = 0;
  model::Id modules_held_ = 0;
  std::map<std::pair<model::Id, std::string>, model::Id> methods_;
};

Namer::Namer(symbols::TargetFiles files)
    : files_(std::move(files)),
      symbols_(std::make_shared<symbols::ProcessSymbols>(symbols::ModuleStore::Shared(), files_)) {}

// A script may write another program over this one as soon as it has ended.
void Namer::HoldProgram() {
  if (symbols_->TryToHoldProgram()) return;
  holding_ = WorkerPool::ForProcessFiles().Submit([symbols = symbols_] { symbols->HoldProgram(); });
}

bool Namer::IsBusy() const {
  return lookup_.valid() &&
         std::chrono::steady_clock::now() < lookup_start_ + symbols::kPatienceWithFiles;
}

void Namer::Contribute(ChunkSeries& series, Phase phase) {
  NameFrames(series, phase);
  if (phase != Phase::kSeal || !lookup_.valid()) return;
  const bool has_asked = lookup_generation_ == generation_ && lookup_has_questions_;
  if (has_asked || !CollectQuestions(series.chunk()).empty()) {
    series.chunk().AddNotice(
        "some native frames have an address for a name, since their chunk had to be closed while "
        "the symbols were still being read");
  }
}

void Namer::NameFrames(ChunkSeries& series, Phase phase) {
  if (std::exchange(generation_, series.generation()) != series.generation()) {
    frames_asked_ = modules_held_ = 0;
    methods_.clear();
  }
  // A chunk that is full waits a little for its names, but not for a module to load.
  FinishLookup(series, lookup_start_ + (phase == Phase::kSeal ? 10ms : 0ms));
  if (series.has_chunk()) HoldNewModules(series.chunk());
  if (lookup_.valid()) return;
  Questions questions;
  if (series.has_chunk()) questions = CollectQuestions(series.chunk());
  // A process that is gone within its first second, with no frames, costs nothing.
  if (questions.empty() && (holds_modules_ || phase != Phase::kRoutine)) return;
  lookup_has_questions_ = !questions.empty();
  StartLookup(std::move(questions));
  // Most lookups take microseconds, and their names then go into the same block as their frames.
  if (lookup_has_questions_)
    FinishLookup(series, lookup_start_ + (phase == Phase::kSeal ? 10ms : 1ms));
}

Namer::Questions Namer::CollectQuestions(OpenChunk& chunk) {
  const model::Constants& constants = chunk.constants();
  auto opened = std::exchange(chunk.opened_modules(), {});
  Questions questions;
  while (frames_asked_ < constants.frames.count()) {
    const model::Frame& frame = constants.frames[++frames_asked_];
    if (frame.method != model::kNone) continue;
    const auto [entry, is_new] = questions.try_emplace(frame.native_module);
    if (is_new) entry->second.module = NameOfModule(chunk, frame.native_module);
    if (is_new) entry->second.opened = std::move(opened[frame.native_module]);
    entry->second.frames.push_back(frames_asked_);
    entry->second.addresses.push_back(frame.address);
  }
  return questions;
}

// A plug-in may be unloaded and deleted before a slow lookup has ended.
void Namer::HoldNewModules(OpenChunk& chunk) {
  // One at a time, or threads would pile up behind a file that never answers.
  if (holding_.valid() && holding_.wait_for(0s) != std::future_status::ready) return;
  std::vector<symbols::ModuleName> names;
  while (modules_held_ < chunk.constants().native_modules.count()) {
    names.push_back(NameOfModule(chunk, ++modules_held_));
  }
  if (names.empty() || !lookup_.valid()) return;
  holding_ = WorkerPool::ForProcessFiles().Submit([symbols = symbols_, names = std::move(names)] {
    for (const symbols::ModuleName& name : names) symbols->Hold(name);
  });
}

void Namer::StartLookup(Questions questions) {
  lookup_start_ = std::chrono::steady_clock::now();
  lookup_ = WorkerPool::ForProcessFiles().Submit(
      [symbols = symbols_, questions = std::move(questions), is_first = !holds_modules_]() mutable {
        if (is_first) symbols->HoldModules();
        for (const auto& [module, question] : questions) {
          if (module != model::kNone && !question.opened) symbols->Hold(question.module);
        }
        for (auto& [module, question] : questions) {
          symbols->Adopt(question.module, std::move(question.opened));
          question.answers = symbols->Resolve(question.module, question.addresses);
        }
        return std::move(questions);
      });
  holds_modules_ = true;
  lookup_generation_ = generation_;
}

void Namer::FinishLookup(ChunkSeries& series, std::chrono::steady_clock::time_point deadline) {
  if (!lookup_.valid() || lookup_.wait_until(deadline) != std::future_status::ready) return;
  Questions questions;
  try {
    questions = lookup_.get();
  } catch (const std::exception& error) {
    LogWarning("some native frames stay without names", {{"cause", error.what()}});
  }
  if (lookup_generation_ != generation_) return;
  for (const auto& [module, question] : questions) {
    for (size_t index = 0; index < question.frames.size(); ++index) {
      AddSymbol(series.chunk(), question.frames[index], question.answers[index]);
    }
  }
}

void Namer::AddSymbol(OpenChunk& chunk, model::Id frame,
                      const std::vector<symbols::SourceFrame>& names) {
  if (names.empty()) return;
  model::Constants& constants = chunk.constants();
  model::Symbol symbol{frame};
  model::Frame named = constants.frames[frame];
  for (const symbols::SourceFrame& name : names) {
    model::Id& method = methods_[{named.native_module, name.function}];
    if (method == model::kNone) {
      method = constants.methods.Add(
          {.name = name.function, .native_module = named.native_module, .source_file = name.file});
    }
    named.method = method;
    named.line = name.line;
    if (name.language != symbols::Language::kNative) named.kind = KindOf(name.language);
    symbol.frames.push_back(chunk.AddFrame(named));
  }
  constants.symbols.Add(std::move(symbol));
}

}  // namespace

std::shared_ptr<Contributor> MakeNamer(const StreamContext& context) {
  auto namer = std::make_shared<Namer>(context.files);
  namer->HoldProgram();
  return namer;
}

}  // namespace tailfin::daemon
