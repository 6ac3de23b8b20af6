#include "daemon/features/observe/runtimes.hpp"

#include "format/wire/clock.hpp"

namespace tailfin::daemon {

bool MayTrace(const symbols::TargetFiles& files) {
  return files.MayInspect() && !IsTracingDenied(LivingThread(files.pid()));
}

void Runtimes::Update(symbols::ProcessUnwinder& unwinder, Observations& out) {
  if (std::exchange(generation_, unwinder.generation()) != unwinder.generation()) {
    is_jvm_ = is_jvm_ || unwinder.HasFile(hotspot::kJvmLibrary);
    if (!python_ && !has_given_up_python_) OpenPython(unwinder, out);
    if (!has_told_of_go_) CheckGo(unwinder, out);
  }
  if (jvm_) jvm_->NoteNewThreads();
  // A JVM describes itself only once it has started.
  if (jvm_ || !is_jvm_ || wire::SteadyNow() < next_try_of_jvm_) return;
  const bool may_trace = MayTrace(files_);
  std::string problem;
  if (may_trace) jvm_ = hotspot::JvmProcess::Open(symbols::ModuleStore::Shared(), files_, problem);
  next_try_of_jvm_ = !problem.empty() ? INT64_MAX
                                      : wire::SteadyNow() +
                                            (may_trace ? 20 * model::kMillisecond : model::kSecond);
  if (!problem.empty())
    out.notices.push_back("stacks from outside have no Java frames, since " + problem);
}

void Runtimes::RememberName(const model::Thread& thread) {
  constexpr size_t kMostNames = 4096;
  if (named_.size() == kMostNames) named_.clear();
  named_[thread.trace_id] = thread;
}

void Runtimes::RecallName(model::Thread& thread) const {
  const auto found = named_.find(thread.trace_id);
  if (found != named_.end() && thread.java_id == 0) thread = found->second;
}

void Runtimes::OpenPython(symbols::ProcessUnwinder& unwinder, Observations& out) {
  std::string problem;
  python_ = python::PythonProcess::Open(unwinder, files_.pid(), problem);
  // The files of a process that is ending are root's, and it has no memory left to be denied.
  if (python_ && !MayTrace(files_) && !symbols::ReadMappings(files_.pid()).empty()) {
    python_ = nullptr;
    problem =
        "the daemon may not read the process's memory, as under kernel.yama.ptrace_scope=1; the "
        "packaged service may";
  }
  if (python_) unwinder.NoteStackPointers();
  has_given_up_python_ = !problem.empty();
  if (has_given_up_python_) out.notices.push_back("stacks have no Python frames, since " + problem);
}

void Runtimes::CheckGo(const symbols::ProcessUnwinder& unwinder, Observations& out) {
  for (const auto& [module, bias] : unwinder.FindModules([](std::string_view) { return true; })) {
    if (!module->is_go() || std::exchange(has_told_of_go_, true) || module->go_table() != nullptr)
      continue;
    out.notices.push_back("Go functions have only the names in their symbol table, since " +
                          module->path() + " is not from a 64-bit Go 1.18 or later");
  }
}

}  // namespace tailfin::daemon
