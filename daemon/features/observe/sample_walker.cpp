#include "daemon/features/observe/sample_walker.hpp"

#include <algorithm>

#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

// Python frames that are read later than this after a sample no longer stand for it.
constexpr model::Nanos kOldestPythonSample = 100 * model::kMillisecond;
constexpr size_t kLongestChain = 127;  // The kernel's usual limit.

// Where the copy ends, the kernel's chain of frame pointers goes on, if it got as far. Go needs it:
// its threads change stacks.
void Extend(symbols::NativeStack& stack, const symbols::NativeStack& chain) {
  if (stack.frames.empty() || chain.frames.size() < 2) return;
  const symbols::NativeFrame& last = stack.frames.back();
  const auto is_last = [&](const symbols::NativeFrame& frame) {
    return frame.module == last.module && frame.address == last.address;
  };
  // In a recursion, the same call as many times down.
  auto joint = chain.frames.begin();
  for (auto times = std::ranges::count_if(stack.frames, is_last); times > 0; --times) {
    joint = std::find_if(joint, chain.frames.end(), is_last);
    if (joint++ == chain.frames.end()) return;
  }
  if (joint == chain.frames.begin() + 1 && !(last.module && last.module->is_go())) return;
  stack.frames.insert(stack.frames.end(), joint, chain.frames.end());
  const auto& root = stack.frames.back().module;
  stack.truncated = chain.truncated || !root || !root->is_go();
}

}  // namespace

std::optional<ObservedStack> SampleWalker::Walk(const QueuedSample& sample, model::Thread& thread,
                                                Observations& out) {
  const perf::Sample& state = sample.state;
  if (!state.registers) return std::nullopt;
  unwinder_.UseCode(sample.code);
  // During an exec the registers are still those of the last program.
  if (state.is_in_kernel && sample.code && !unwinder_.IsCode(state.registers->pc))
    return std::nullopt;
  runtimes_.Update(unwinder_, out);
  ObservedStack stack{runtimes_.python() != nullptr ? WalkPython(sample, thread)
                                                    : WalkNative(sample)};
  if (runtimes_.jvm() != nullptr) AddJavaFrames(sample, thread, stack);
  return stack;
}

symbols::NativeStack SampleWalker::WalkNative(const QueuedSample& sample) {
  const perf::Sample& state = sample.state;
  if (state.is_32_bit) {
    symbols::NativeStack stack = unwinder_.Locate(state.chain);
    // Our vDSO stands in for every process's, but a 32-bit one has another.
    for (symbols::NativeFrame& frame : stack.frames) {
      if (frame.module && frame.module->path() == "[vdso]") frame = {};
    }
    stack.truncated |= state.chain.size() >= kLongestChain;
    return stack;
  }
  bool is_deep = false;
  symbols::NativeStack stack = unwinder_.UnwindCopy(state.registers.value(), state.stack,
                                                    {sample.thread, sample.time, &is_deep});
  if (is_deep && runtimes_.jvm() == nullptr) program_.last_deep_stack = sample.time;
  if (stack.truncated && stack.frames.size() < wire::kMaxFrames) {
    symbols::NativeStack by_pointers = unwinder_.Locate(state.chain);
    by_pointers.truncated |= state.chain.size() >= kLongestChain;
    Extend(stack, by_pointers);
  }
  return stack;
}

// Python's frames are on the heap, so the kernel's copy lacks them, and they are read as they are
// now. While the thread goes on computing, that is as fair a sample as the kernel's own.
symbols::NativeStack SampleWalker::WalkPython(const QueuedSample& sample, model::Thread& thread) {
  python::PythonProcess& process = *runtimes_.python();
  program_.needs_prompt_reading = true;
  const auto inner_id = static_cast<pid_t>(thread.os_id);
  const bool is_fresh = wire::SteadyNow() - sample.time < kOldestPythonSample &&
                        program_.state == Program::State::kRunning;
  const python::Stack frames = is_fresh ? process.ReadStack(inner_id) : python::Stack();
  symbols::NativeStack native = WalkNative(sample);
  if (!frames.frames.empty()) {
    const python::EarlierCopy copy{program_.pid(), sample.state.registers.value().sp,
                                   sample.state.stack};
    symbols::NativeStack mixed = native;
    const bool is_in_same_call = MixFrames(process.interpreter(), frames, &copy, mixed);
    const std::string name = process.NameOf(inner_id);
    if (!runtimes_.MayShow()) return native;
    if (!name.empty() && std::exchange(thread.os_name, name) != name)
      runtimes_.RememberName(thread);
    if (is_in_same_call || GoesOnRunning(sample, inner_id)) return mixed;
  }
  if (frames.is_torn || RunsBytecode(process.interpreter(), native)) {
    MarkGap(process.interpreter(), frames.is_torn ? python::Gap::kTorn : python::Gap::kMissed,
            native);
  }
  return native;
}

// A thread that has only had to give up the GIL is still in the midst of its work.
bool SampleWalker::GoesOnRunning(const QueuedSample& sample, pid_t inner_id) const {
  if (runtimes_.python()->HoldsGil(inner_id)) return true;
  const std::optional<BlockedCall> call = ReadBlockedCall(program_.pid(), sample.thread);
  return !call || runtimes_.python()->FindGilWait(*call).has_value();
}

// Java frames are all in the copy. What describes their code is freed only after a collection.
void SampleWalker::AddJavaFrames(const QueuedSample& sample, model::Thread& thread,
                                 ObservedStack& stack) {
  hotspot::JvmProcess& jvm = *runtimes_.jvm();
  if (!std::exchange(has_read_jvm_, true)) {
    jvm.Forget();
    jvm.ReadAhead();
  }
  const auto inner_id = static_cast<pid_t>(thread.os_id);
  const size_t depth = stack.native.frames.size();
  stack.native.CutAtGeneratedCode();
  const bool is_in_java = stack.native.frames.size() != depth;
  if (is_in_java) jvm.NoteJoinedThread(inner_id);
  const hotspot::Address java_thread = jvm.FindThread(inner_id);
  if (java_thread == 0) {
    // It has ended while its sample waited. Others of this program may be as brief.
    if (is_in_java) program_.needs_prompt_reading = true;
    return;
  }
  const perf::Sample& state = sample.state;
  hotspot::JavaStack java =
      is_in_java ? jvm.WalkCaught(java_thread, {state.registers.value(), state.interpreter},
                                  state.stack, unwinder_, false)
                       .value_or(hotspot::JavaStack())
                 : hotspot::JavaStack();
  const hotspot::JavaIdentity identity =
      thread.java_id == 0 ? jvm.Identify(java_thread, thread.os_name) : hotspot::JavaIdentity();
  if (!runtimes_.MayShow()) return;
  if (identity.id != 0) {
    std::tie(thread.java_id, thread.java_name) = std::tie(identity.id, identity.name);
    runtimes_.RememberName(thread);
  }
  if (java.frames.empty()) return;
  stack.native.truncated = java.truncated;
  stack.java = std::move(java);
}

}  // namespace tailfin::daemon
