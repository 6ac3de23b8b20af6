#include "daemon/ingest/namer.hpp"

#include <thread>

#include "common/process/symbols/slow_files.hpp"
#include "daemon/runtime/log.hpp"

namespace tailfin::daemon {

using namespace std::chrono_literals;

Namer::Namer(symbols::TargetFiles files)
    : symbols_(std::make_shared<symbols::ProcessSymbols>(symbols::ModuleStore::Shared(),
                                                         std::move(files))) {}

bool Namer::IsBusy() const {
  return job_.valid() &&
         std::chrono::steady_clock::now() < job_start_ + symbols::kPatienceWithFiles;
}

void Namer::Contribute(ChunkSeries& series, Moment moment) {
  if (std::exchange(generation_, series.generation()) != series.generation()) {
    frames_asked_ = modules_held_ = 0;
    methods_.clear();
  }
  FinishJob(series, moment);
  if (series.has_chunk()) HoldNewModules(series.chunk().constants());
  if (job_.valid()) return;
  Questions questions;
  if (series.has_chunk()) questions = CollectQuestions(series.chunk());
  // A process that is gone within its first second, with no frames, costs nothing.
  if (questions.empty() && (holds_modules_ || moment != Moment::kRoutine)) return;
  StartJob(std::move(questions));
  FinishJob(series, moment);
}

Namer::Questions Namer::CollectQuestions(OpenChunk& chunk) {
  const model::Constants& constants = chunk.constants();
  auto opened = std::exchange(chunk.opened_modules(), {});
  Questions questions;
  while (frames_asked_ < constants.frames.count()) {
    const model::Frame& frame = constants.frames[++frames_asked_];
    if (frame.method != model::kNone) continue;
    const auto [entry, is_new] = questions.try_emplace(frame.native_module);
    const model::NativeModule& module = constants.native_modules[frame.native_module];
    if (is_new) entry->second.module = {module.path, module.build_id};
    if (is_new) entry->second.opened = std::move(opened[frame.native_module]);
    entry->second.frames.push_back(frames_asked_);
    entry->second.addresses.push_back(frame.address);
  }
  return questions;
}

// A plug-in may be unloaded and deleted before a slow job has ended.
void Namer::HoldNewModules(const model::Constants& constants) {
  // One at a time, or threads would pile up behind a file that never answers.
  if (holding_.valid() && holding_.wait_for(0s) != std::future_status::ready) return;
  std::vector<symbols::ModuleName> names;
  while (modules_held_ < constants.native_modules.count()) {
    const model::NativeModule& module = constants.native_modules[++modules_held_];
    names.push_back({module.path, module.build_id});
  }
  if (names.empty() || !job_.valid()) return;
  std::packaged_task<void()> task([symbols = symbols_, names = std::move(names)] {
    for (const symbols::ModuleName& name : names) symbols->Hold(name);
  });
  holding_ = task.get_future();
  std::thread(std::move(task)).detach();
}

void Namer::StartJob(Questions questions) {
  std::packaged_task<Questions()> task(
      [symbols = symbols_, questions = std::move(questions), is_first = !holds_modules_]() mutable {
        if (is_first) symbols->HoldModules();
        for (const auto& [module, question] : questions) {
          if (module != model::kNone && !question.opened) symbols->Hold(question.module);
        }
        for (auto& [module, question] : questions) {
          symbols->Adopt(std::move(question.opened));
          question.answers = symbols->Resolve(question.module, question.addresses);
        }
        return std::move(questions);
      });
  holds_modules_ = true;
  job_generation_ = generation_;
  job_start_ = std::chrono::steady_clock::now();
  job_ = task.get_future();
  // Not std::async, whose future would make the end of a stream wait for a slow file.
  std::thread(std::move(task)).detach();
}

void Namer::FinishJob(ChunkSeries& series, Moment moment) {
  if (!job_.valid()) return;
  // Most jobs take microseconds. A full chunk waits a little longer, but not for a module to load.
  auto deadline = std::chrono::steady_clock::now() + 1ms;
  if (moment == Moment::kSeal) deadline = std::max(deadline, job_start_ + 10ms);
  if (job_.wait_until(deadline) != std::future_status::ready) return;
  Questions questions;
  try {
    questions = job_.get();
  } catch (const std::exception& error) {
    LogWarning("some native frames stay without names", {{"cause", error.what()}});
  }
  if (job_generation_ != generation_) return;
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
    symbol.frames.push_back(chunk.AddFrame(named));
  }
  constants.symbols.Add(std::move(symbol));
}

}  // namespace tailfin::daemon
