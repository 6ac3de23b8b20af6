// Events as weighed stacks: what flame graphs, hot methods and rules are made of.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "format/export/held_time.hpp"
#include "format/export/measure.hpp"
#include "format/model/sink.hpp"
#include "tools/analysis/call_tree.hpp"
#include "tools/analysis/census.hpp"
#include "tools/analysis/interner.hpp"
#include "tools/analysis/waits.hpp"

namespace tailfin::analysis {

using MeasureId = uint32_t;
using ThreadId = uint32_t;
using WaitId = uint32_t;
inline constexpr WaitId kNoWait = UINT32_MAX;
inline constexpr uint32_t kNoDetail = UINT32_MAX;

// Samples whose weights can be added up.
struct Measure {
  int rank = 0;      // The lowest is the one that most people came for.
  std::string name;  // "cpu", "wall", "alloc", "lock", a counter, or else the event type.
  std::string label;
  std::string type;  // The event type that Tailfin uses for it, or "" if there are several.
  model::Unit unit = model::Unit::kNone;
  bool is_sampled = false;
  auto operator<=>(const Measure&) const = default;
};

struct Process {
  uint32_t pid = 0;
  std::string name;
  std::string host;
  uint64_t stream = 0;
  auto operator<=>(const Process&) const = default;
};

struct Thread {
  uint32_t process = 0;
  uint64_t trace_id = 0;
  uint64_t os_id = 0;
  uint64_t java_id = 0;
  std::string name;
  auto operator<=>(const Thread&) const = default;
};

// What the ids in samples mean. Recordings that are compared share one.
struct Dictionary {
  CallTree tree;
  Interner<Measure> measures;
  Interner<Process> processes;
  Interner<Thread> threads;
  Interner<Wait> waits;
  Interner<std::string> classes;

  // By thread: the entry that stands for it. A thread has one for each name that it has had, and
  // for each recorder that has seen it.
  std::vector<ThreadId> MergeThreads() const;
};

struct Sample {
  MeasureId measure = 0;
  ThreadId thread = 0;
  NodeId stack = kRoot;
  model::Nanos time = 0;
  int64_t weight = 0;
  int64_t count = 1;  // More if it is a batch of samples, which together have that weight.
  // Of a weight that is spread over the time from `time` on, as that of a wait is; otherwise 0.
  model::Nanos span = 0;
  WaitId wait = kNoWait;
  // If the event is about an object, such as one that was allocated, its place in `classes`. Of CPU
  // time, the line of the top frame.
  uint32_t detail = kNoDetail;
};

// The field that names the method which an event times, as in jdk.MethodTrace.
std::optional<size_t> TimedMethodField(const model::EventType& type);

// The base of sinks that want samples. Every event of a thread is one.
class SampleSink : public model::Sink {
 public:
  explicit SampleSink(Dictionary& dictionary) : dictionary_(dictionary), judge_(dictionary.tree) {}

  void BeginChunk(const model::Chunk& chunk) override;
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;
  void EndChunk(const model::Chunk& chunk) override;
  void Finish() override;

  const Dictionary& dictionary() const { return dictionary_; }

 protected:
  virtual void Add(const Sample& sample) = 0;
  // A sink that wants only some events saves the work for the others.
  virtual bool Wants(const model::EventType& /*type*/, const exports::Measure& /*weighing*/) const {
    return true;
  }
  Dictionary& changeable_dictionary() { return dictionary_; }

 private:
  void WriteTable(const model::Chunk& chunk, const model::Batch& batch,
                  const model::EventTable& table, const exports::Measure& weighing);
  void HoldLive(const Sample& sample);
  uint32_t ResolveClass(const model::Constants& constants, model::Id id);
  ThreadId ResolveThread(const model::Chunk& chunk, model::Id thread);

  Dictionary& dictionary_;
  WaitJudge judge_;
  exports::Scale scale_;
  std::optional<StackResolver> stacks_;
  uint32_t process_ = 0;
  std::vector<std::optional<ThreadId>> threads_;
  std::map<model::Id, uint32_t> classes_;
  // By process: its last list of live objects, since each repeats the one before.
  Censuses<std::vector<Sample>> live_;
  std::vector<Sample>* held_ = nullptr;  // Of the present chunk.
};

}  // namespace tailfin::analysis
